apiVersion: v1
kind: ServiceAccount
metadata:
  name: swaplens
  namespace: {{ .Release.Namespace }}
  labels: {{- include "swaplens.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: swaplens
  labels: {{- include "swaplens.labels" . | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list, watch] }
  # For the node's allocatable memory, which gives the kubelet's eviction threshold.
  - { apiGroups: [""], resources: [nodes], verbs: [get] }
  {{- if .Values.events }}
  - { apiGroups: [""], resources: [events], verbs: [create] }
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: swaplens
  labels: {{- include "swaplens.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: swaplens }
subjects:
  - { kind: ServiceAccount, name: swaplens, namespace: {{ .Release.Namespace }} }
