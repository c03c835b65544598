{{/* Names are fixed: a second release would share the nodes' state and page twice. */}}
{{- define "swaplens.selectorLabels" -}}
app.kubernetes.io/name: swaplens
{{- end }}

{{- define "swaplens.labels" -}}
{{ include "swaplens.selectorLabels" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
{{- end }}

{{- define "swaplens.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* gpu.access, with `auto` resolved. */}}
{{- define "swaplens.gpuAccess" -}}
{{- $access := .Values.gpu.access }}
{{- if eq .Values.profile "unprivileged" }}
  {{- if not (has $access (list "auto" "none")) }}
    {{- fail (printf "gpu.access=%s needs profile=privileged" $access) }}
  {{- end -}}
  none
{{- else if ne $access "auto" }}{{ $access }}
{{- else if and (.Capabilities.APIVersions.Has "nvidia.com/v1/ClusterPolicy") (lookup "node.k8s.io/v1" "RuntimeClass" "" "nvidia") }}operator
{{- else if contains "-gke." .Capabilities.KubeVersion.Version }}gke
{{- else }}toolkit
{{- end }}
{{- end }}

{{/* Not empty if the PodMonitor and the PrometheusRule are wanted. */}}
{{- define "swaplens.prometheusOperator" -}}
{{- $enabled := toString .Values.prometheusOperator.enabled }}
{{- $has := .Capabilities.APIVersions }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") ($has.Has "monitoring.coreos.com/v1/PodMonitor") ($has.Has "monitoring.coreos.com/v1/PrometheusRule")) }}yes{{ end }}
{{- end }}

{{/*
Labels that make the operator pick an object up. Takes the context and the name of a Prometheus
selector. kube-prometheus-stack ignores, in silence, whatever lacks its own release's label.
*/}}
{{- define "swaplens.operatorLabels" -}}
{{- $root := first . }}
{{- $labels := dict "release" "kube-prometheus-stack" }}
{{- if $root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1/Prometheus" }}
  {{- range (lookup "monitoring.coreos.com/v1" "Prometheus" "" "").items }}
    {{- $_ := mergeOverwrite $labels (dig "spec" (last $) "matchLabels" dict .) }}
  {{- end }}
{{- end }}
{{- mergeOverwrite $labels $root.Values.prometheusOperator.labels (include "swaplens.labels" $root | fromYaml) | toYaml }}
{{- end }}

{{/* Not empty on OpenShift. */}}
{{- define "swaplens.openShift" -}}
{{- $enabled := toString .Values.openShift }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}yes{{ end }}
{{- end }}

{{/*
The label that holds a workload's namespace. OpenShift's monitoring puts the monitor's own namespace
into `namespace`, whatever the monitor asks for, and the agent's then gets this name.
*/}}
{{- define "swaplens.namespaceLabel" -}}
{{ if and (include "swaplens.openShift" .) (include "swaplens.prometheusOperator" .) }}exported_{{ end }}namespace
{{- end }}

{{/* Rules or a dashboard, reading that label. Takes the context and the text. */}}
{{- define "swaplens.withNamespaceLabel" -}}
{{ regexReplaceAll `\bnamespace\b` (last .) (include "swaplens.namespaceLabel" (first .)) }}
{{- end }}
