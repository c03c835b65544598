{{- if .Values.gkeManagedPrometheus.enabled }}
apiVersion: monitoring.googleapis.com/v1
kind: ClusterPodMonitoring
metadata:
  name: swaplens # Becomes the job label.
  labels: {{- include "swaplens.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "swaplens.selectorLabels" . | nindent 6 }}
  # There is no honorLabels here: leaving out the agent's own names keeps the workloads'.
  targetLabels:
    metadata: [node]
  endpoints:
    - port: metrics
      interval: {{ .Values.scrapeInterval }}
      {{- with .Values.tls.secretName }}
      scheme: https
      tls:
        serverName: {{ quote $.Values.tls.serverName }}
        ca:
          secret: { name: {{ quote . }}, namespace: {{ $.Release.Namespace }}, key: ca.crt }
      {{- end }}
---
{{- $rules := include "swaplens.ruleGroups" . | fromYaml }}
{{- /* ClusterRules has no such field. */}}
{{- range $rules.groups }}{{ range .rules }}{{ $_ := unset . "keep_firing_for" }}{{ end }}{{ end }}
apiVersion: monitoring.googleapis.com/v1
kind: ClusterRules
metadata:
  name: swaplens
  labels: {{- include "swaplens.labels" . | nindent 4 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
