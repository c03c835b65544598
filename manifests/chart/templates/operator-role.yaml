{{- /* What a person needs for `kubectl swaplens`. Exec would be root on the nodes. */}}
{{- /* A WebSocket upgrade needs `get`, and from Kubernetes 1.35 `create` too. */}}
{{- $forward := dict "apiGroups" (list "") "resources" (list "pods/portforward") "verbs" (list "get" "create") }}
{{- $list := dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list") }}
{{- /* To find the agents, a pod's node, nodes with no agent, and Prometheus. */}}
{{- $find := dict "apiGroups" (list "") "resources" (list "pods" "nodes" "services") "verbs" (list "list") }}
{{- /* To check a printed patch against the workload's template. */}}
{{- $apps := dict "apiGroups" (list "apps") "resources" (list "deployments" "statefulsets" "daemonsets" "replicasets") "verbs" (list "get" "list") }}
{{- $batch := dict "apiGroups" (list "batch") "resources" (list "jobs" "cronjobs") "verbs" (list "get" "list") }}
{{- $roles := list (dict "kind" "ClusterRole" "rules" (list $find $apps $batch)) }}
{{- range list .Release.Namespace .Values.operatorsPrometheusNamespace | compact | uniq }}
  {{- $roles = append $roles (dict "kind" "Role" "namespace" . "rules" (list $list $forward)) }}
{{- end }}

{{- range $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}
metadata:
  name: swaplens-operator
  {{- with $role.namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "swaplens.labels" $ | nindent 4 }}
rules: {{- toYaml $role.rules | nindent 2 }}
{{- with $.Values.operators }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role.kind }}Binding
metadata:
  name: swaplens-operator
  {{- with $role.namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "swaplens.labels" $ | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $role.kind }}, name: swaplens-operator }
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
