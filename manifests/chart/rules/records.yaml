{{- $pod := include "swaplens.pod" . }}
{{- $container := include "swaplens.container" . }}
{{- $node := include "swaplens.node" . }}
# All that the cluster dashboard reads. The number of series does not grow with the cluster.
name: swaplens.records
interval: 30s
rules:
  {{- range $name, $expr := dict
    "swap_entitlement_used_ratio" "swaplens_container_swap_entitlement_used_ratio"
    "thrash_bytes_per_second" "swaplens_container_thrash_bytes_per_second"
    "file_refault_bytes_per_second" "rate(swaplens_container_file_refault_bytes_total[2m])"
    "io_stall_ratio" "rate(swaplens_container_io_stall_seconds_total[2m])"
    "memory_stall_ratio" `rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])`
    "memory_limit_used_ratio" "swaplens_container_memory_working_set_bytes / swaplens_container_memory_limit_bytes"
  }}
  - record: container:swaplens_{{ $name }}:top20
    expr: |-
      topk by (cluster) (20, max by ({{ $container }}) ({{ $expr }} > 0))
      * on ({{ $container }}) group_left (workload)
      topk by ({{ $container }}) (1, swaplens_container_info)
  {{- end }}

  {{- range $name, $expr := dict
    "swap_used_ratio" "1 - swaplens_node_swap_free_bytes / (swaplens_node_swap_total_bytes > 0)"
    "memory_used_ratio" "1 - swaplens_node_memory_available_bytes / swaplens_node_memory_total_bytes"
    "thrash_bytes_per_second" "swaplens_node_thrash_bytes_per_second"
  }}
  - record: node:swaplens_{{ $name }}:top20
    expr: topk by (cluster) (20, max by ({{ $node }}) ({{ $expr }}))
  {{- end }}

  {{- range list "swap_total_bytes" "swap_free_bytes" "swap_entitled_bytes" "thrash_bytes_per_second" }}
  - record: cluster:swaplens_{{ . }}:sum
    expr: sum by (cluster) (max by ({{ $node }}) (swaplens_node_{{ . }}))
  {{- end }}

  - record: cluster:swaplens_agents:count
    expr: count by (cluster) (group by ({{ $node }}) (swaplens_build_info))
  - record: cluster:swaplens_agents_impaired:count
    expr: sum by (cluster) (1 - min by ({{ $node }}) (swaplens_source_up or up{job="swaplens"}))

  # Unlike increase(), this does not extrapolate: kills come in whole numbers. A node that is
  # removed keeps its kills until they leave the window.
  {{- range list "10m" "1h" }}
  - record: boundary:swaplens_oom_kills:increase{{ . }}
    expr: |-
      sum by (cluster, boundary) (max by ({{ $node }}, boundary) (
        last_over_time(swaplens_node_oom_kills_total[{{ . }}]) - min_over_time(swaplens_node_oom_kills_total[{{ . }}])
      ))
  {{- end }}

  - record: victim:swaplens_last_oom_timestamp_seconds:top50
    expr: |-
      topk by (cluster) (50, max by ({{ $container }}, unit, boundary, swap) (
        swaplens_container_last_oom_timestamp_seconds
        or swaplens_pod_last_oom_timestamp_seconds
        or swaplens_unit_last_oom_timestamp_seconds
        or swaplens_node_last_oom_timestamp_seconds
      ))
