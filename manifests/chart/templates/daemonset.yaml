{{- include "swaplens.checks" . }}
{{- $access := include "swaplens.gpuAccess" . }}
{{- /* Not gpu.present: vGPU and passthrough nodes have that label, and no `nvidia` runtime. */}}
{{- $presets := dict "operator" "nvidia.com/gpu.deploy.container-toolkit=true" "gke" "cloud.google.com/gke-accelerator" }}
{{- $label := .Values.gpu.nodeLabel | default (get $presets $access) }}
{{- $sets := list (dict "name" "swaplens" "gpu" $access "nodes" list) }}

{{- /* A pod that names a runtime class cannot start on a node without that runtime. */}}
{{- if and $label (ne $access "none") }}
  {{- $parts := splitList "=" $label }}
  {{- $with := dict "key" (first $parts) "operator" "Exists" }}
  {{- $without := dict "key" (first $parts) "operator" "DoesNotExist" }}
  {{- with rest $parts }}
    {{- $_ := mergeOverwrite $with (dict "operator" "In" "values" .) }}
    {{- $_ := mergeOverwrite $without (dict "operator" "NotIn" "values" .) }}
  {{- end }}
  {{- $sets = list
    (dict "name" "swaplens" "gpu" "" "nodes" (list $without))
    (dict "name" "swaplens-gpu" "gpu" $access "nodes" (list $with)) }}
{{- end }}

{{- range $set := $sets }}
{{- $component := dict "app.kubernetes.io/component" $set.name }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $set.name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "swaplens.labels" $ | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "swaplens.selectorLabels" $ | fromYaml | merge (deepCopy $component) | toYaml | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ $.Values.maxUnavailable }}
  template:
    metadata:
      labels: {{- merge $component (include "swaplens.labels" $ | fromYaml) $.Values.podLabels | toYaml | nindent 8 }}
      {{- with merge dict (has $set.gpu (list "" "none") | ternary dict $.Values.gpu.podAnnotations) $.Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec: {{- include "swaplens.podSpec" (list $ $set) | nindent 6 }}
{{- end }}
