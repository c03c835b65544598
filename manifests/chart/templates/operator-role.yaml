# What a person needs to reach the agents by port-forward. Exec would be root on the nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: swaplens-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "swaplens.labels" . | nindent 4 }}
rules:
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  # A WebSocket upgrade needs `get`, and SPDY `create`.
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
{{- with .Values.operators }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: swaplens-operator
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "swaplens.labels" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: swaplens-operator }
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
