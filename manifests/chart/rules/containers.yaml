{{- $pod := include "swaplens.pod" . }}
{{- $container := include "swaplens.container" . }}
{{- $namespaces := include "swaplens.namespaces" . }}
{{- $name := "Container << $labels.container >> of << $labels.namespace >>/<< $labels.pod >>" }}
name: swaplens.containers
interval: 30s
rules:
  {{- with .Values.alerts.swapEntitlementHigh }}
  # The kernel frees slots at swap-in from half the limit on, so usage can hover there. A firing
  # alert therefore holds down to nine tenths of the threshold.
  - alert: SwaplensSwapEntitlementHigh
    expr: |-
      max by ({{ $container }}) (
        swaplens_container_swap_entitlement_used_ratio{ {{- $namespaces -}} } > {{ .ratio }}
        and swaplens_container_swap_usage_bytes > {{ .minMiB }} * 1024 * 1024
        or on ({{ $container }})
        swaplens_container_swap_entitlement_used_ratio > 0.9 * {{ .ratio }}
        and on ({{ $container }}) ALERTS{alertname="SwaplensSwapEntitlementHigh", alertstate="firing"}
      )
      {{- include "swaplens.withWorkload" (list "SwaplensSwapEntitlementHigh" "swaplens_container_swap_entitlement_used_ratio") | nindent 6 }}
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        {{ $name }} holds << $value | humanizePercentage >> of its swap entitlement.
      description: >-
        << range printf "max(avg_over_time(swaplens_container_thrash_bytes_per_second{node=%q,namespace=%q,pod=%q,container=%q}[2m]))" $labels.node $labels.namespace $labels.pod $labels.container | query >>
        <<- if ge .Value 4096.0 >>Pages are being read back at << .Value | humanize1024 >>B/s.
        << else >>Pages are not being read back: it has lost headroom, not speed.
        << end >><< end >>Swap usage does not fall by itself. Once the entitlement is used up,
        growth past the memory limit ends in an OOM kill.
        {{- include "swaplens.lever" . | nindent 8 }}
  {{- end }}

  {{- with $thrashing := .Values.alerts.thrashing }}
  # One name has one severity: kube-prometheus-stack lets a critical alert mute every warning of
  # its name in the namespace, other pods' too.
  {{- range list
    (dict "name" "SwaplensThrashing" "gpu" false "severity" .severity)
    (dict "name" "SwaplensThrashing" "gpu" true "severity" .severity)
    (dict "name" "SwaplensGPUPodThrashing" "gpu" true "severity" .gpuSeverity)
  }}
  - alert: {{ .name }}
    expr: |-
      max by ({{ $container }}) (
        {{- include "swaplens.swapsIn" (list "2m" (printf "{%s}" $namespaces) $thrashing.swapInMiBPerSecond) | nindent 8 }}
        {{- include "swaplens.unlessCalm" (list "2m" $thrashing.stallRatio) | nindent 8 }}
        {{ ternary "and" "unless" .gpu }} on ({{ $pod }}) (
          max_over_time(swaplens_container_gpu_request[10m]) > 0
          or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
        )
      )
      {{- include "swaplens.withWorkload" (list .name "swaplens_container_swap_in_bytes_total") | nindent 6 }}
    for: {{ $thrashing.for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }}, holds_gpu: {{ quote .gpu }} }
    annotations:
      summary: >-
        {{ $name }} is reading << $value | humanize1024 >>B/s back from swap.
      description: >-
        The memory it works on does not fit in its RAM, so it waits for the swap device
        {{- if .gpu }} while its pod holds a GPU{{ end }}.
        {{- include "swaplens.lever" . | nindent 8 }}
  {{- end }}
  {{- end }}

  {{- with .Values.alerts.fileThrashing }}
  # A first read, such as a model load, is no refault.
  - alert: SwaplensFileThrashing
    expr: |-
      max by ({{ $container }}) (
        rate(swaplens_container_file_refault_bytes_total{ {{- $namespaces -}} }[2m]) > {{ .refaultMiBPerSecond }} * 1024 * 1024
        {{- include "swaplens.unlessCalm" (list "2m" .stallRatio) | nindent 8 }}
      )
      {{- include "swaplens.withWorkload" (list "SwaplensFileThrashing" "swaplens_container_file_refault_bytes_total") | nindent 6 }}
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        {{ $name }} is reading << $value | humanize1024 >>B/s of its files again.
      description: >-
        The files it works on, such as mapped weights, do not fit in its RAM, so it waits for the
        disk. Its working set and its swap do not show this.
        {{- include "swaplens.lever" . | nindent 8 }}
  {{- end }}

  {{- with .Values.alerts.memoryNearLimit }}
  # Without PSI, 10 min of history and `for` make up the longer wait.
  - alert: SwaplensMemoryNearLimit
    expr: |-
      max by ({{ $container }}) (
        swaplens_container_memory_working_set_bytes{ {{- $namespaces -}} } / swaplens_container_memory_limit_bytes > {{ .ratio }}
        and ignoring (kind) rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m]) > {{ .stallRatio }}
        or
        min_over_time(swaplens_container_memory_working_set_bytes{ {{- $namespaces -}} }[10m]) / swaplens_container_memory_limit_bytes > {{ .ratioWithoutPsi }}
        and swaplens_container_memory_working_set_bytes offset 10m
        unless ignoring (kind) swaplens_container_memory_stall_seconds_total{kind="some"}
      )
      {{- include "swaplens.withWorkload" (list "SwaplensMemoryNearLimit" "swaplens_container_memory_limit_bytes") | nindent 6 }}
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        {{ $name }} is at << $value | humanizePercentage >> of its memory limit.
      description: >-
        This close to the limit, each allocation first has to drop cache or swap something out.
  {{- end }}

  {{- with .Values.alerts.oomImminent }}
  # The long trend rules out noise. The short one ends within `for` when a load levels off.
  - alert: SwaplensOOMImminent
    expr: |-
      max by ({{ $container }}) (
        swaplens_container_headroom_bytes{ {{- $namespaces -}} } < {{ .headroomRatio }} * (swaplens_container_memory_limit_bytes < +Inf)
        and predict_linear(swaplens_container_headroom_bytes[5m], {{ .withinSeconds }}) < 0
        and predict_linear(swaplens_container_headroom_bytes[90s], {{ .withinSeconds }}) < 0
      )
      {{- include "swaplens.withWorkload" (list "SwaplensOOMImminent" "swaplens_container_headroom_bytes") | nindent 6 }}
    for: {{ .for }}
    keep_firing_for: 2m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        {{ $name }} has << $value | humanize1024 >>B left before an OOM kill.
      description: >-
        At its present growth, RAM and swap run out within {{ .withinSeconds }} s.
  {{- end }}
