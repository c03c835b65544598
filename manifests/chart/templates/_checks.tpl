{{/* Refuses a value that would otherwise do nothing, in silence. */}}
{{- define "swaplens.checks" }}
{{- $gpu := .Values.gpu }}
{{- $access := include "swaplens.gpuAccess" . }}
{{- $gkeKind := "monitoring.googleapis.com/v1/ClusterPodMonitoring" }}

{{- $alerts := .Values.alerts }}
{{- if not (and .Values.api $alerts.thrashing $alerts.fileThrashing $alerts.inferenceSlowed) }}
  {{- fail "Some of the chart's values are missing. Upgrade with --reset-then-reuse-values, not --reuse-values, and leave alerts out with alerts.disabled, not with null" }}
{{- end }}
{{- if and .Values.gkeManagedPrometheus.enabled (not (.Capabilities.APIVersions.Has $gkeKind)) }}
  {{- fail (printf "gkeManagedPrometheus.enabled needs GKE's managed collection, which this cluster lacks. For `helm template`, add --api-versions=%s" $gkeKind) }}
{{- end }}
{{- if and .Values.prometheusOperator.labels (eq (toString .Values.prometheusOperator.enabled) "auto") (not (include "swaplens.prometheusOperator" .)) }}
  {{- fail "prometheusOperator.labels is set, but the cluster lacks the operator's CRDs. For `helm template`, set prometheusOperator.enabled=true" }}
{{- end }}
{{- if and $gpu.runtimeClassName (has $access (list "none" "gke")) }}
  {{- fail (printf "gpu.runtimeClassName needs gpu.access=toolkit or operator, and the access here is %s" $access) }}
{{- end }}
{{- range list "nodeLabel" "podAnnotations" }}
  {{- if and (get $gpu .) (eq $access "none") }}
    {{- fail (printf "gpu.%s needs GPU access, which gpu.access=none and profile=unprivileged rule out" .) }}
  {{- end }}
{{- end }}
{{- end }}
