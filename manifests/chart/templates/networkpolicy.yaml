{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: swaplens
  namespace: {{ .Release.Namespace }}
  labels: {{- include "swaplens.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "swaplens.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{- toYaml .Values.networkPolicy.from | nindent 8 }}
      ports:
        - { port: {{ .Values.port }}, protocol: TCP }
{{- end }}
