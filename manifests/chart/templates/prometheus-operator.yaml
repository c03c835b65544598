{{- if include "swaplens.prometheusOperator" . }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: swaplens
  namespace: {{ .Release.Namespace }}
  labels: {{- include "swaplens.operatorLabels" (list . "podMonitorSelector") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "swaplens.selectorLabels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.scrapeInterval }}
      honorLabels: true
      {{- with .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ quote $.Values.tls.serverName }}
        ca:
          secret: { name: {{ quote . }}, key: ca.crt }
      {{- end }}
      relabelings:
        - { action: replace, targetLabel: job, replacement: swaplens }
        - { action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name] }
        # A new agent pod then continues the old one's series.
        - { action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name] }
        # The agent's own names would otherwise land on the series of nodes, units and pods.
        - { action: labeldrop, regex: namespace|pod|container }
      {{- if include "swaplens.openShift" . }}
      # The rules read exported_namespace. This sets it where a Prometheus does honour labels.
      metricRelabelings:
        - action: replace
          sourceLabels: [exported_namespace, pod, namespace]
          regex: ;.+;(.+)
          targetLabel: exported_namespace
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: swaplens
  namespace: {{ .Release.Namespace }}
  labels: {{- include "swaplens.operatorLabels" (list . "ruleSelector") | nindent 4 }}
spec: {{- include "swaplens.ruleGroups" . | nindent 2 }}
{{- end }}
