{{- if and .Values.resourceQuota (hasPrefix "system-" .Values.priorityClassName) }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: swaplens
  namespace: {{ .Release.Namespace }}
  labels: {{- include "swaplens.labels" . | nindent 4 }}
spec:
  # It has to exist, not to limit.
  hard: { pods: 1M }
  scopeSelector:
    matchExpressions:
      - { scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}] }
{{- end }}
