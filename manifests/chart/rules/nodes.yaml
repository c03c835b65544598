{{- $node := include "swaplens.node" . }}
name: swaplens.nodes
interval: 30s
rules:
  {{- with .Values.alerts.nodeMemoryPressure }}
  - alert: SwaplensNodeMemoryPressure
    expr: |-
      group by ({{ $node }}) (
        swaplens_node_eviction_headroom_bytes < {{ .headroomRatio }} * swaplens_node_memory_total_bytes
        or swaplens_incident_open{cause="node_pressure"}
      )
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: Node << $labels.node >> is short of memory.
      why: kubectl swaplens top --node << $labels.node >>
      description: >-
        << range printf "min(swaplens_node_eviction_headroom_bytes{cluster=%q,node=%q})" $labels.cluster $labels.node | query ->>
        << if gt .Value 0.0 >>The kubelet evicts once << .Value | humanize1024 >>B more is used.
        << else >>It has passed the kubelet's threshold for evictions.
        << end >><< end ->>
        << range printf "count(swaplens_incident_open{cluster=%q,node=%q,cause='node_pressure'})" $labels.cluster $labels.node | query ->>
        Containers that lose pages while under their limits: << .Value >>.
        << end >>Set requests to what pods really use, or move one.
        {{- include "swaplens.overRequests" . | indent 8 | trim }}
  {{- end }}

  {{- with .Values.alerts.nodeSwapLow }}
  - alert: SwaplensNodeSwapLow
    expr: |-
      min by ({{ $node }}) (swaplens_node_swap_free_bytes / (swaplens_node_swap_total_bytes > 0)) < {{ .freeRatio }}
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: Only << $value | humanizePercentage >> of the swap on << $labels.node >> is free.
      description: >-
        An entitlement is a cap and no reservation. Once the swap is full, containers are killed
        at their memory limit with entitlement to spare.
  {{- end }}

  {{- with .Values.alerts.nodeSwapIOHigh }}
  - alert: SwaplensNodeSwapIOHigh
    expr: |-
      max by ({{ $node }}, device) (
        rate(swaplens_node_swap_device_busy_seconds_total[2m]) > {{ .busyRatio }}
        and on ({{ $node }}) rate(swaplens_node_swap_in_bytes_total[2m]) > {{ .swapInMiBPerSecond }} * 1024 * 1024
        {{- if .ratedIops }}
        or
        (rate(swaplens_node_swap_device_reads_total[2m]) + rate(swaplens_node_swap_device_writes_total[2m])) / {{ .ratedIops }} > {{ .iopsRatio }}
        unless on ({{ $node }}, device) swaplens_node_swap_device_info{kind="zram"}
        {{- end }}
      )
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        The disk under << $labels.device >> on << $labels.node >> is
        << $value | humanizePercentage >> busy.
      description: Every container that reads from swap on this node waits in its queue.
  {{- end }}

  {{- with .Values.alerts.systemServiceSwapping }}
  - alert: SwaplensSystemServiceSwapping
    expr: |-
      max by ({{ $node }}, unit) (rate(swaplens_unit_swap_in_bytes_total{unit=~{{ quote .units }}}[2m])) > {{ .swapInKiBPerSecond }} * 1024
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        << $labels.unit >> on << $labels.node >> is reading << $value | humanize1024 >>B/s back
        from swap.
      description: A kubelet or runtime that waits for swap can miss heartbeats and fail probes.
  {{- end }}

  {{- with .Values.alerts.gpuHeadroomLow }}
  # Drivers that report no reserved memory count it as used.
  - alert: SwaplensGPUHeadroomLow
    expr: |-
      min by ({{ $node }}, gpu_uuid) (
        1 - (swaplens_gpu_memory_used_bytes + swaplens_gpu_memory_reserved_bytes or swaplens_gpu_memory_used_bytes)
        / swaplens_gpu_memory_total_bytes
      ) < {{ .freeRatio }}
      and count by ({{ $node }}, gpu_uuid) (
        group by ({{ include "swaplens.pod" . }}, gpu_uuid) (swaplens_container_gpu_memory_bytes > 0)
      ) > 1
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        Shared GPU << $labels.gpu_uuid >> on << $labels.node >> has
        << $value | humanizePercentage >> of its VRAM free.
      description: >-
        The next allocation by any of its pods may fail.
        <<- range printf "sum by (namespace, pod) (swaplens_container_gpu_memory_bytes{gpu_uuid=%q})" $labels.gpu_uuid | query | sortByLabel "pod" >>
        << .Labels.namespace >>/<< .Labels.pod >> holds << .Value | humanize1024 >>B.<< end >>
  {{- end }}
