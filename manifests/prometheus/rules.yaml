# Rendered from manifests/chart by `make generate`. Do not edit.
groups:
- interval: 30s
  name: swaplens.agent
  rules:
  - alert: SwaplensSourceDown
    annotations:
      description: Metrics and alerts that need it are missing. `swaplens doctor` gives the cause.
      runbook_url: docs/runbook.md#swaplenssourcedown
      summary: swaplens on {{ $labels.node }} cannot read its {{ $labels.source }} source.
    expr: max by (cluster, node, source) (swaplens_source_up) == 0
    for: 5m
    keep_firing_for: 2m
    labels:
      severity: warning
  - alert: SwaplensSinkDown
    annotations:
      description: Kills are still counted and still page. The agent's log gives the cause.
      runbook_url: docs/runbook.md#swaplenssinkdown
      summary: swaplens on {{ $labels.node }} cannot write OOM kills to its {{ $labels.sink }} sink.
    expr: max by (cluster, node, sink) (swaplens_sink_up) == 0
    for: 15m
    keep_firing_for: 2m
    labels:
      severity: warning
  - alert: SwaplensAgentDown
    annotations:
      description: No OOM kill there can page until this is mended.
      runbook_url: docs/runbook.md#swaplensagentdown
      summary: '{{ with $labels.node }}swaplens on {{ . }} does not answer. {{- else }}Prometheus scrapes
        no swaplens agent.{{ end }}'
    expr: max by (cluster, node) (up{job="swaplens"}) == 0 or absent(up{job="swaplens"})
    for: 5m
    labels:
      severity: warning
  - alert: SwaplensAgentMissing
    annotations:
      description: No OOM kill there can page until this is mended. Its pod's events give the cause.
      runbook_url: docs/runbook.md#swaplensagentmissing
      summary: No swaplens agent has started on {{ or $labels.node "one or more nodes" }}.
    expr: |-
      (
        group by (cluster, node) (kube_pod_info{created_by_kind="DaemonSet", created_by_name=~"swaplens(-gpu)?"})
        unless on (cluster, node) up{job="swaplens"}
        or group by (cluster) (
          kube_daemonset_status_desired_number_scheduled{daemonset=~"swaplens(-gpu)?"}
          > kube_daemonset_status_current_number_scheduled
        )
      )
      and on (cluster) up{job="swaplens"}
    for: 10m
    labels:
      severity: warning
- interval: 30s
  name: swaplens.containers
  rules:
  - alert: SwaplensSwapEntitlementHigh
    annotations:
      description: '{{ range printf "max(avg_over_time(swaplens_container_thrash_bytes_per_second{node=%q,namespace=%q,pod=%q,container=%q}[2m]))"
        $labels.node $labels.namespace $labels.pod $labels.container | query }} {{- if ge .Value 4096.0
        }}Pages are being read back at {{ .Value | humanize1024 }}B/s. {{ else }}Pages are not being read
        back: it has lost headroom, not speed. {{ end }}{{ end }}Swap usage does not fall by itself. Once
        the entitlement is used up, growth past the memory limit ends in an OOM kill. {{ $it := printf
        "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster $labels.node $labels.namespace
        $labels.pod $labels.container -}} {{ if printf "swaplens_incident_open{%s,cause=''node_pressure''}
        or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~''.+_thrash''}"
        $it $it $it | query -}} The node ran short of RAM and pushed it out, so a higher limit would not
        help.{{ $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3,
        sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s} - swaplens_container_memory_request_bytes{%s}
        or swaplens_container_memory_working_set_bytes{%s}) > 0))" $node $node $node | query }} Furthest
        over their requests:{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{
        $pod.Labels.pod }} by {{ $pod.Value | humanize1024 }}B{{ end }}. {{- else }} No pod is over its
        request.{{ end }} {{- else }}No shortage on the node was seen, so it has outgrown its limit: raise
        that.{{ end }}'
      runbook_url: docs/runbook.md#swaplensswapentitlementhigh
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} holds {{
        $value | humanizePercentage }} of its swap entitlement.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        swaplens_container_swap_entitlement_used_ratio{namespace=~".+"} > 0.5
        and swaplens_container_swap_usage_bytes > 16 * 1024 * 1024
        or on (cluster, node, namespace, pod, container)
        swaplens_container_swap_entitlement_used_ratio > 0.9 * 0.5
        and on (cluster, node, namespace, pod, container) ALERTS{alertname="SwaplensSwapEntitlementHigh", alertstate="firing"}
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensSwapEntitlementHigh"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_swap_entitlement_used_ratio
      ))
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: critical
  - alert: SwaplensThrashing
    annotations:
      description: 'The memory it works on does not fit in its RAM, so it waits for the swap device. {{
        $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster $labels.node
        $labels.namespace $labels.pod $labels.container -}} {{ if printf "swaplens_incident_open{%s,cause=''node_pressure''}
        or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~''.+_thrash''}"
        $it $it $it | query -}} The node ran short of RAM and pushed it out, so a higher limit would not
        help.{{ $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3,
        sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s} - swaplens_container_memory_request_bytes{%s}
        or swaplens_container_memory_working_set_bytes{%s}) > 0))" $node $node $node | query }} Furthest
        over their requests:{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{
        $pod.Labels.pod }} by {{ $pod.Value | humanize1024 }}B{{ end }}. {{- else }} No pod is over its
        request.{{ end }} {{- else }}No shortage on the node was seen, so it has outgrown its limit: raise
        that.{{ end }}'
      runbook_url: docs/runbook.md#swaplensthrashing
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
        {{ $value | humanize1024 }}B/s back from swap.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        (
          rate(swaplens_container_swap_in_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          or avg_over_time(swaplens_container_thrash_bytes_per_second{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
        )
        unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
          rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
          or rate(swaplens_container_io_stall_seconds_total[2m])
        ) <= 0.05
        unless on (cluster, node, namespace, pod) (
          max_over_time(swaplens_container_gpu_request[10m]) > 0
          or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
        )
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensThrashing"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_swap_in_bytes_total
      ))
    for: 5m
    keep_firing_for: 5m
    labels:
      holds_gpu: 'false'
      severity: warning
  - alert: SwaplensThrashing
    annotations:
      description: 'The memory it works on does not fit in its RAM, so it waits for the swap device while
        its pod holds a GPU. {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster
        $labels.node $labels.namespace $labels.pod $labels.container -}} {{ if printf "swaplens_incident_open{%s,cause=''node_pressure''}
        or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~''.+_thrash''}"
        $it $it $it | query -}} The node ran short of RAM and pushed it out, so a higher limit would not
        help.{{ $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3,
        sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s} - swaplens_container_memory_request_bytes{%s}
        or swaplens_container_memory_working_set_bytes{%s}) > 0))" $node $node $node | query }} Furthest
        over their requests:{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{
        $pod.Labels.pod }} by {{ $pod.Value | humanize1024 }}B{{ end }}. {{- else }} No pod is over its
        request.{{ end }} {{- else }}No shortage on the node was seen, so it has outgrown its limit: raise
        that.{{ end }}'
      runbook_url: docs/runbook.md#swaplensthrashing
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
        {{ $value | humanize1024 }}B/s back from swap.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        (
          rate(swaplens_container_swap_in_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          or avg_over_time(swaplens_container_thrash_bytes_per_second{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
        )
        unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
          rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
          or rate(swaplens_container_io_stall_seconds_total[2m])
        ) <= 0.05
        and on (cluster, node, namespace, pod) (
          max_over_time(swaplens_container_gpu_request[10m]) > 0
          or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
        )
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensThrashing"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_swap_in_bytes_total
      ))
    for: 5m
    keep_firing_for: 5m
    labels:
      holds_gpu: 'true'
      severity: warning
  - alert: SwaplensGPUPodThrashing
    annotations:
      description: 'The memory it works on does not fit in its RAM, so it waits for the swap device while
        its pod holds a GPU. {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster
        $labels.node $labels.namespace $labels.pod $labels.container -}} {{ if printf "swaplens_incident_open{%s,cause=''node_pressure''}
        or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~''.+_thrash''}"
        $it $it $it | query -}} The node ran short of RAM and pushed it out, so a higher limit would not
        help.{{ $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3,
        sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s} - swaplens_container_memory_request_bytes{%s}
        or swaplens_container_memory_working_set_bytes{%s}) > 0))" $node $node $node | query }} Furthest
        over their requests:{{ range $n, $pod := . }}{{ if $n }},{{ end }} {{ $pod.Labels.namespace }}/{{
        $pod.Labels.pod }} by {{ $pod.Value | humanize1024 }}B{{ end }}. {{- else }} No pod is over its
        request.{{ end }} {{- else }}No shortage on the node was seen, so it has outgrown its limit: raise
        that.{{ end }}'
      runbook_url: docs/runbook.md#swaplensgpupodthrashing
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
        {{ $value | humanize1024 }}B/s back from swap.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        (
          rate(swaplens_container_swap_in_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          or avg_over_time(swaplens_container_thrash_bytes_per_second{namespace=~".+"}[2m]) > 1 * 1024 * 1024
          unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
        )
        unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
          rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
          or rate(swaplens_container_io_stall_seconds_total[2m])
        ) <= 0.05
        and on (cluster, node, namespace, pod) (
          max_over_time(swaplens_container_gpu_request[10m]) > 0
          or max_over_time(swaplens_container_gpu_memory_bytes[10m]) > 0
        )
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensGPUPodThrashing"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_swap_in_bytes_total
      ))
    for: 5m
    keep_firing_for: 5m
    labels:
      holds_gpu: 'true'
      severity: critical
  - alert: SwaplensFileThrashing
    annotations:
      description: 'The files it works on, such as mapped weights, do not fit in its RAM, so it waits
        for the disk. Its working set and its swap do not show this. {{ $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q"
        $labels.cluster $labels.node $labels.namespace $labels.pod $labels.container -}} {{ if printf
        "swaplens_incident_open{%s,cause=''node_pressure''} or swaplens_container_pushed_out{%s} unless
        on () swaplens_incident_open{%s,cause=~''.+_thrash''}" $it $it $it | query -}} The node ran short
        of RAM and pushed it out, so a higher limit would not help.{{ $node := printf "cluster=%q,node=%q"
        $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
        - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
        > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{ if
        $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
        }}B{{ end }}. {{- else }} No pod is over its request.{{ end }} {{- else }}No shortage on the node
        was seen, so it has outgrown its limit: raise that.{{ end }}'
      runbook_url: docs/runbook.md#swaplensfilethrashing
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is reading
        {{ $value | humanize1024 }}B/s of its files again.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        rate(swaplens_container_file_refault_bytes_total{namespace=~".+"}[2m]) > 1 * 1024 * 1024
        unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
          rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
          or rate(swaplens_container_io_stall_seconds_total[2m])
        ) <= 0.05
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensFileThrashing"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_file_refault_bytes_total
      ))
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
  - alert: SwaplensMemoryNearLimit
    annotations:
      description: This close to the limit, each allocation first has to drop cache or swap something
        out.
      runbook_url: docs/runbook.md#swaplensmemorynearlimit
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} is at {{
        $value | humanizePercentage }} of its memory limit.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        swaplens_container_memory_working_set_bytes{namespace=~".+"} / swaplens_container_memory_limit_bytes > 0.9
        and ignoring (kind) rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m]) > 0.01
        or
        min_over_time(swaplens_container_memory_working_set_bytes{namespace=~".+"}[10m]) / swaplens_container_memory_limit_bytes > 0.95
        and swaplens_container_memory_working_set_bytes offset 10m
        unless ignoring (kind) swaplens_container_memory_stall_seconds_total{kind="some"}
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensMemoryNearLimit"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_memory_limit_bytes
      ))
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
  - alert: SwaplensOOMImminent
    annotations:
      description: At its present growth, RAM and swap run out within 600 s.
      runbook_url: docs/runbook.md#swaplensoomimminent
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} has {{ $value
        | humanize1024 }}B left before an OOM kill.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      max by (cluster, node, namespace, pod, container) (
        swaplens_container_headroom_bytes{namespace=~".+"} < 0.1 * (swaplens_container_memory_limit_bytes < +Inf)
        and predict_linear(swaplens_container_headroom_bytes[5m], 600) < 0
        and predict_linear(swaplens_container_headroom_bytes[90s], 600) < 0
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensOOMImminent"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_headroom_bytes
      ))
    for: 3m
    keep_firing_for: 2m
    labels:
      severity: warning
- interval: 30s
  name: swaplens.inference-figures
  rules:
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        rate(nv_inference_compute_infer_duration_us{pod!=""}[2m]) / 1e6
      ))
      / (
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(nv_inference_request_success{pod!=""}[2m])
        )) > 0
      )
    record: pod:swaplens_inference_compute_seconds:mean
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        rate(vllm:time_to_first_token_seconds_sum{pod!=""}[2m])
        or rate(sglang:time_to_first_token_seconds_sum{pod!=""}[2m])
        or rate(nv_inference_first_response_histogram_ms_sum{pod!=""}[2m]) / 1e3
      ))
      / (
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:time_to_first_token_seconds_count{pod!=""}[2m])
          or rate(sglang:time_to_first_token_seconds_count{pod!=""}[2m])
          or rate(nv_inference_first_response_histogram_ms_count{pod!=""}[2m])
        )) > 0
      )
    record: pod:swaplens_inference_first_token_seconds:mean
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        rate(vllm:inter_token_latency_seconds_sum{pod!=""}[2m])
        or rate(vllm:time_per_output_token_seconds_sum{pod!=""}[2m])
        or rate(sglang:inter_token_latency_seconds_sum{pod!=""}[2m])
        or rate(sglang:time_per_output_token_seconds_sum{pod!=""}[2m])
        or rate(tgi_request_mean_time_per_token_duration_sum{pod!=""}[2m])
        or rate(llamacpp:tokens_predicted_seconds_total{pod!=""}[2m])
      ))
      / (
        sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
          rate(vllm:inter_token_latency_seconds_count{pod!=""}[2m])
          or rate(vllm:time_per_output_token_seconds_count{pod!=""}[2m])
          or rate(sglang:inter_token_latency_seconds_count{pod!=""}[2m])
          or rate(sglang:time_per_output_token_seconds_count{pod!=""}[2m])
          or rate(tgi_request_mean_time_per_token_duration_count{pod!=""}[2m])
          or rate(llamacpp:tokens_predicted_total{pod!=""}[2m])
        )) > 0
      )
    record: pod:swaplens_inference_token_seconds:mean
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        rate(vllm:num_preemptions_total{pod!=""}[2m])
        or rate(sglang:num_retracted_requests_total{pod!=""}[2m])
      ))
    record: pod:swaplens_inference_preemptions:rate
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        rate(vllm:generation_tokens_total{pod!=""}[2m])
        or rate(sglang:inter_token_latency_seconds_count{pod!=""}[2m])
        or rate(sglang:time_per_output_token_seconds_count{pod!=""}[2m])
        or rate(tgi_batch_inference_count{pod!=""}[2m])
        or rate(nv_inference_exec_count{pod!=""}[2m])
        or rate(llamacpp:n_decode_total{pod!=""}[2m])
      ))
    record: pod:swaplens_inference_progress:rate
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        rate(vllm:generation_tokens_total{pod!=""}[2m])
        or rate(sglang:generation_tokens_total{pod!=""}[2m])
        or rate(tgi_request_generated_tokens_sum{pod!=""}[2m])
        or rate(llamacpp:tokens_predicted_total{pod!=""}[2m])
      ))
    record: pod:swaplens_inference_tokens:rate
  - expr: |-
      max by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        vllm:kv_cache_usage_perc{pod!=""}
        or vllm:gpu_cache_usage_perc{pod!=""}
        or sglang:token_usage{pod!=""}
      ))
    record: pod:swaplens_inference_kv_cache_usage_ratio:max
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        vllm:num_requests_running{pod!=""}
        or sglang:num_running_reqs{pod!=""}
        or tgi_batch_current_size{pod!=""}
        or llamacpp:requests_processing{pod!=""}
      ))
    record: pod:swaplens_inference_requests_running:sum
  - expr: |-
      sum by (cluster, namespace, pod) (max without (job, service, endpoint, tp_rank, pp_rank) (
        vllm:num_requests_waiting{pod!=""}
        or sglang:num_queue_reqs{pod!=""}
        or tgi_queue_size{pod!=""}
        or nv_inference_pending_request_count{pod!=""}
        or llamacpp:requests_deferred{pod!=""}
      ))
    record: pod:swaplens_inference_requests_waiting:sum
- interval: 30s
  name: swaplens.inference-slowed
  rules:
  - expr: |-
      group by (cluster, namespace, pod) (
        (
          rate(swaplens_container_swap_in_bytes_total[2m]) > 1 * 1024 * 1024
          or avg_over_time(swaplens_container_thrash_bytes_per_second[2m]) > 1 * 1024 * 1024
          unless last_over_time(swaplens_container_swap_out_bytes_total[2m])
        )
        or rate(swaplens_container_file_refault_bytes_total[2m]) > 1 * 1024 * 1024
        unless on (cluster, node, namespace, pod, container) max by (cluster, node, namespace, pod, container) (
          rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m])
          or rate(swaplens_container_io_stall_seconds_total[2m])
        ) <= 0.05
      )
    record: pod:swaplens_thrashing:group
  - expr: |-
      group by (cluster, namespace, pod) (pod:swaplens_thrashing:group)
      or group by (cluster, namespace, pod) (
        label_replace(
          label_replace(pod:swaplens_thrashing:group, "worker", "$1", "pod", "(.+)"),
          "pod", "$1", "pod", "(.+-[0-9]+)-[0-9]+"
        )
      )
    record: pod:swaplens_inference_thrashing:group
  - expr: (pod:swaplens_inference_token_seconds:mean or pod:swaplens_inference_compute_seconds:mean) unless
      on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group
    record: pod:swaplens_inference_calm_seconds:mean
  - expr: |-
      last_over_time(pod:swaplens_inference_baseline_seconds:median[1h]) and on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group
      or quantile_over_time(0.5, pod:swaplens_inference_calm_seconds:mean[1h])
      or last_over_time(pod:swaplens_inference_baseline_seconds:median[1h]) and on (cluster, namespace, pod) pod:swaplens_inference_progress:rate
      or max by (cluster, namespace, pod) (
        group by (cluster, namespace, workload_kind, workload, pod) (swaplens_container_info{workload!=""} and on (cluster, namespace, pod) pod:swaplens_inference_progress:rate)
        * on (cluster, namespace, workload_kind, workload) group_left ()
        max by (cluster, namespace, workload_kind, workload) (
          swaplens_container_info * on (cluster, namespace, pod) group_left () pod:swaplens_inference_baseline_seconds:median
        )
      )
    record: pod:swaplens_inference_baseline_seconds:median
  - expr: |-
      (
        pod:swaplens_inference_token_seconds:mean or pod:swaplens_inference_compute_seconds:mean
        or (last_over_time(pod:swaplens_inference_token_seconds:mean[1h]) or last_over_time(pod:swaplens_inference_compute_seconds:mean[1h]))
        and (pod:swaplens_inference_requests_waiting:sum > 0 or pod:swaplens_inference_requests_running:sum > 0)
      ) / (pod:swaplens_inference_baseline_seconds:median > 0)
    record: pod:swaplens_inference_slowdown:ratio
  - alert: SwaplensInferenceSlowed
    annotations:
      description: 'It, or a worker of its group, keeps reading pages back from swap or from files. The
        two were seen together: more load may account for a part.'
      runbook_url: docs/runbook.md#swaplensinferenceslowed
      summary: The server in {{ $labels.namespace }}/{{ $labels.pod }} {{ if $value }}is {{ printf "%.1f"
        $value }} times slower{{ else }}has stopped answering{{ end }} while it thrashes.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      (
        (
          0 * (
            pod:swaplens_inference_progress:rate == 0 and (pod:swaplens_inference_requests_waiting:sum > 0 or pod:swaplens_inference_requests_running:sum > 0)
            or max by (cluster, namespace, pod) (
              up{pod!=""} == 0 and scrape_duration_seconds > 1
            ) unless pod:swaplens_inference_progress:rate
          )
          and on (cluster, namespace, pod) (
            max_over_time(pod:swaplens_inference_progress:rate[1h]) > 0 or ALERTS{alertname="SwaplensInferenceSlowed"}
          )
          or pod:swaplens_inference_slowdown:ratio >= 1.25 and pod:swaplens_inference_progress:rate offset 5m
        )
        and on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group{namespace=~".+"}
      )
      * on (cluster, namespace, pod) group_left (node, workload_kind, workload)
      topk by (cluster, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensInferenceSlowed"}
        or on (cluster, namespace, pod) swaplens_container_info
        or on (cluster, namespace, pod) pod:swaplens_inference_thrashing:group
      ))
    for: 3m
    keep_firing_for: 5m
    labels:
      severity: critical
- interval: 15s
  name: swaplens.kills
  rules:
  - expr: |-
      max by (cluster, node) (
        last_over_time(swaplens_source_last_success_timestamp_seconds{source=~"cgroups|node"}[1d] offset 10m)
      ) - 5
    record: node:swaplens_news_since_timestamp_seconds:max
  - alert: SwaplensOOMKill
    annotations:
      description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container" }}The
        container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached the
        limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's pods
        together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached its
        memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else }}Which
        limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap entitlement.
        {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{- else if eq $labels.swap
        "device_full" }}The node's swap was full. {{- else if eq $labels.swap "unused" }}Swap was left,
        but the memory could not go there. {{- else }}Why swap did not save it is not known.{{ end }}
        (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
      runbook_url: docs/runbook.md#swaplensoomkill
      summary: Container {{ $labels.container }} of {{ $labels.namespace }}/{{ $labels.pod }} was OOM-killed
        on {{ $labels.node }}.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      (
        topk by (cluster, node, namespace, pod, container) (1, max by (cluster, node, namespace, pod, container, boundary, swap) (
          swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}
          or on (cluster, node, namespace, pod, container) last_over_time(swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}[10m])
        ))
        > on (cluster, node) group_left () (
          node:swaplens_news_since_timestamp_seconds:max
          or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}[10m]))
        )
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensOOMKill"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}
      ))
    labels:
      boundary: ''
      level: container
      severity: critical
      swap: ''
  - alert: SwaplensOOMKill
    annotations:
      description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container" }}The
        container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached the
        limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's pods
        together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached its
        memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else }}Which
        limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap entitlement.
        {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{- else if eq $labels.swap
        "device_full" }}The node's swap was full. {{- else if eq $labels.swap "unused" }}Swap was left,
        but the memory could not go there. {{- else }}Why swap did not save it is not known.{{ end }}
        (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
      runbook_url: docs/runbook.md#swaplensoomkill
      summary: A process of {{ $labels.namespace }}/{{ $labels.pod }} was OOM-killed on {{ $labels.node
        }}.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      (
        topk by (cluster, node, namespace, pod) (1, max by (cluster, node, namespace, pod, boundary, swap) (
          swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}
          or on (cluster, node, namespace, pod) last_over_time(swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}[10m])
        ))
        > on (cluster, node) group_left () (
          node:swaplens_news_since_timestamp_seconds:max
          or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}[10m]))
        )
        unless on (cluster, node, namespace, pod)
          max by (cluster, node, namespace, pod) (last_over_time(swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}[10m]))
          <= max by (cluster, node, namespace, pod) (max_over_time(swaplens_container_last_oom_timestamp_seconds{namespace=~".+"}[15m])) + 3
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensOOMKill"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_pod_last_oom_timestamp_seconds{namespace=~".+"}
      ))
    for: 45s
    labels:
      boundary: ''
      level: pod
      severity: critical
      swap: ''
  - alert: SwaplensOOMKill
    annotations:
      description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container" }}The
        container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached the
        limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's pods
        together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached its
        memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else }}Which
        limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap entitlement.
        {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{- else if eq $labels.swap
        "device_full" }}The node's swap was full. {{- else if eq $labels.swap "unused" }}Swap was left,
        but the memory could not go there. {{- else }}Why swap did not save it is not known.{{ end }}
        (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
      runbook_url: docs/runbook.md#swaplensoomkill
      summary: A process of {{ $labels.unit }} was OOM-killed on {{ $labels.node }}.
    expr: |-
      topk by (cluster, node, unit) (1, max by (cluster, node, unit, boundary, swap) (
        swaplens_unit_last_oom_timestamp_seconds
        or on (cluster, node, unit) last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m])
      ))
      > on (cluster, node) group_left () (
        node:swaplens_news_since_timestamp_seconds:max
        or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m]))
      )
      unless on (cluster, node, unit) (
        count_values by (cluster, node, unit) ("at", last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m]))
        and on (cluster, node, at) count_values by (cluster, node) ("at",
          last_over_time(swaplens_container_last_oom_timestamp_seconds[10m])
          or last_over_time(swaplens_pod_last_oom_timestamp_seconds[10m])
        )
      )
    labels:
      boundary: ''
      level: unit
      severity: critical
      swap: ''
  - alert: SwaplensOOMKill
    annotations:
      description: Killed at {{ $value | humanizeTimestamp }}. {{ if eq $labels.boundary "container" }}The
        container reached its memory limit. {{- else if eq $labels.boundary "pod" }}The pod reached the
        limit that its containers share. {{- else if eq $labels.boundary "allocatable" }}The node's pods
        together reached their limit. {{- else if eq $labels.boundary "unit" }}The service reached its
        memory limit. {{- else if eq $labels.boundary "node" }}The node ran out of memory. {{- else }}Which
        limit was reached is not known.{{ end }} {{ if eq $labels.swap "none" }}It had no swap entitlement.
        {{- else if eq $labels.swap "exhausted" }}Its swap entitlement was used up. {{- else if eq $labels.swap
        "device_full" }}The node's swap was full. {{- else if eq $labels.swap "unused" }}Swap was left,
        but the memory could not go there. {{- else }}Why swap did not save it is not known.{{ end }}
        (boundary={{ $labels.boundary }}, swap={{ $labels.swap }})
      runbook_url: docs/runbook.md#swaplensoomkill
      summary: A process of no known pod or service was OOM-killed on {{ $labels.node }}.
    expr: |-
      topk by (cluster, node) (1, max by (cluster, node, boundary, swap) (
        swaplens_node_last_oom_timestamp_seconds
        or on (cluster, node) last_over_time(swaplens_node_last_oom_timestamp_seconds[10m])
      ))
      > on (cluster, node) group_left () (
        node:swaplens_news_since_timestamp_seconds:max
        or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_node_last_oom_timestamp_seconds[10m]))
      )
      and on (cluster, node) (
        swaplens_node_last_oom_timestamp_seconds
        > on (cluster, node) group_left () (
          node:swaplens_news_since_timestamp_seconds:max
          or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_node_last_oom_timestamp_seconds[10m]))
        )
        or ALERTS{alertname="SwaplensOOMKill", level="node", alertstate="firing"}
      )
      unless on (cluster, node) (
        count_values by (cluster, node) ("at", last_over_time(swaplens_node_last_oom_timestamp_seconds[10m]))
        and on (cluster, node, at) count_values by (cluster, node) ("at",
          last_over_time(swaplens_container_last_oom_timestamp_seconds[10m])
          or last_over_time(swaplens_pod_last_oom_timestamp_seconds[10m])
          or last_over_time(swaplens_unit_last_oom_timestamp_seconds[10m])
        )
      )
    for: 45s
    labels:
      boundary: ''
      level: node
      severity: critical
      swap: ''
  - alert: SwaplensPodEvicted
    annotations:
      description: Evicted at {{ $value | humanizeTimestamp }}. The node ran short of RAM, and a higher
        limit would not have saved it.
      runbook_url: docs/runbook.md#swaplenspodevicted
      summary: The kubelet on {{ $labels.node }} evicted {{ $labels.namespace }}/{{ $labels.pod }} for
        memory.
      why: kubectl swaplens why {{ $labels.namespace }}/{{ $labels.pod }}
    expr: |-
      (
        max by (cluster, node, namespace, pod) (last_over_time(swaplens_pod_last_eviction_timestamp_seconds{namespace=~".+"}[10m]))
        > on (cluster, node) group_left () (
          node:swaplens_news_since_timestamp_seconds:max
          or on (cluster, node) (time() - 600) * group by (cluster, node) (last_over_time(swaplens_pod_last_eviction_timestamp_seconds{namespace=~".+"}[10m]))
        )
      )
      * on (cluster, node, namespace, pod) group_left (workload_kind, workload)
      topk by (cluster, node, namespace, pod) (1, group by (cluster, node, namespace, pod, workload_kind, workload) (
        ALERTS{alertname="SwaplensPodEvicted"}
        or on (cluster, node, namespace, pod) swaplens_container_info
        or on (cluster, node, namespace, pod) swaplens_pod_last_eviction_timestamp_seconds{namespace=~".+"}
      ))
    labels:
      severity: critical
- interval: 30s
  name: swaplens.nodes
  rules:
  - alert: SwaplensNodeMemoryPressure
    annotations:
      description: '{{ range printf "min(swaplens_node_eviction_headroom_bytes{cluster=%q,node=%q})" $labels.cluster
        $labels.node | query -}} {{ if gt .Value 0.0 }}The kubelet evicts once {{ .Value | humanize1024
        }}B more is used. {{ else }}It has passed the kubelet''s threshold for evictions. {{ end }}{{
        end -}} {{ range printf "count(swaplens_incident_open{cluster=%q,node=%q,cause=''node_pressure''})"
        $labels.cluster $labels.node | query -}} Containers that lose pages while under their limits:
        {{ .Value }}. {{ end }}Set requests to what pods really use, or move one.{{ $node := printf "cluster=%q,node=%q"
        $labels.cluster $labels.node -}} {{ with printf "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s}
        - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s})
        > 0))" $node $node $node | query }} Furthest over their requests:{{ range $n, $pod := . }}{{ if
        $n }},{{ end }} {{ $pod.Labels.namespace }}/{{ $pod.Labels.pod }} by {{ $pod.Value | humanize1024
        }}B{{ end }}. {{- else }} No pod is over its request.{{ end }}'
      runbook_url: docs/runbook.md#swaplensnodememorypressure
      summary: Node {{ $labels.node }} is short of memory.
      why: kubectl swaplens top --node {{ $labels.node }}
    expr: |-
      group by (cluster, node) (
        swaplens_node_eviction_headroom_bytes < 0.05 * swaplens_node_memory_total_bytes
        or swaplens_incident_open{cause="node_pressure"}
      )
    for: 2m
    keep_firing_for: 5m
    labels:
      severity: warning
  - alert: SwaplensNodeSwapLow
    annotations:
      description: An entitlement is a cap and no reservation. Once the swap is full, containers are killed
        at their memory limit with entitlement to spare.
      runbook_url: docs/runbook.md#swaplensnodeswaplow
      summary: Only {{ $value | humanizePercentage }} of the swap on {{ $labels.node }} is free.
    expr: min by (cluster, node) (swaplens_node_swap_free_bytes / (swaplens_node_swap_total_bytes > 0))
      < 0.2
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
  - alert: SwaplensNodeSwapIOHigh
    annotations:
      description: Every container that reads from swap on this node waits in its queue.
      runbook_url: docs/runbook.md#swaplensnodeswapiohigh
      summary: The disk under {{ $labels.device }} on {{ $labels.node }} is {{ $value | humanizePercentage
        }} busy.
    expr: |-
      max by (cluster, node, device) (
        rate(swaplens_node_swap_device_busy_seconds_total[2m]) > 0.9
        and on (cluster, node) rate(swaplens_node_swap_in_bytes_total[2m]) > 1 * 1024 * 1024
      )
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
  - alert: SwaplensSystemServiceSwapping
    annotations:
      description: A kubelet or runtime that waits for swap can miss heartbeats and fail probes.
      runbook_url: docs/runbook.md#swaplenssystemserviceswapping
      summary: '{{ $labels.unit }} on {{ $labels.node }} is reading {{ $value | humanize1024 }}B/s back
        from swap.'
    expr: max by (cluster, node, unit) (rate(swaplens_unit_swap_in_bytes_total{unit=~"(.+/)?(kubelet|containerd|crio|docker|runtime|k3s.*|rke2-.+|k0s.+?)([.]service)?"}[2m]))
      > 4 * 1024
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
  - alert: SwaplensGPUHeadroomLow
    annotations:
      description: The next allocation by any of its pods may fail. {{- range printf "sum by (namespace,
        pod) (swaplens_container_gpu_memory_bytes{gpu_uuid=%q})" $labels.gpu_uuid | query | sortByLabel
        "pod" }} {{ .Labels.namespace }}/{{ .Labels.pod }} holds {{ .Value | humanize1024 }}B.{{ end }}
      runbook_url: docs/runbook.md#swaplensgpuheadroomlow
      summary: Shared GPU {{ $labels.gpu_uuid }} on {{ $labels.node }} has {{ $value | humanizePercentage
        }} of its VRAM free.
    expr: |-
      min by (cluster, node, gpu_uuid) (
        1 - (swaplens_gpu_memory_used_bytes + swaplens_gpu_memory_reserved_bytes or swaplens_gpu_memory_used_bytes)
        / swaplens_gpu_memory_total_bytes
      ) < 0.05
      and count by (cluster, node, gpu_uuid) (
        group by (cluster, node, namespace, pod, gpu_uuid) (swaplens_container_gpu_memory_bytes > 0)
      ) > 1
    for: 5m
    keep_firing_for: 5m
    labels:
      severity: warning
- interval: 30s
  name: swaplens.records
  rules:
  - expr: |-
      topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (rate(swaplens_container_file_refault_bytes_total[2m]) > 0))
      * on (cluster, node, namespace, pod, container) group_left (workload)
      topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
    record: container:swaplens_file_refault_bytes_per_second:top20
  - expr: |-
      topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (rate(swaplens_container_io_stall_seconds_total[2m]) > 0))
      * on (cluster, node, namespace, pod, container) group_left (workload)
      topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
    record: container:swaplens_io_stall_ratio:top20
  - expr: |-
      topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (swaplens_container_memory_working_set_bytes / swaplens_container_memory_limit_bytes > 0))
      * on (cluster, node, namespace, pod, container) group_left (workload)
      topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
    record: container:swaplens_memory_limit_used_ratio:top20
  - expr: |-
      topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (rate(swaplens_container_memory_stall_seconds_total{kind="some"}[2m]) > 0))
      * on (cluster, node, namespace, pod, container) group_left (workload)
      topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
    record: container:swaplens_memory_stall_ratio:top20
  - expr: |-
      topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (swaplens_container_swap_entitlement_used_ratio > 0))
      * on (cluster, node, namespace, pod, container) group_left (workload)
      topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
    record: container:swaplens_swap_entitlement_used_ratio:top20
  - expr: |-
      topk by (cluster) (20, max by (cluster, node, namespace, pod, container) (swaplens_container_thrash_bytes_per_second > 0))
      * on (cluster, node, namespace, pod, container) group_left (workload)
      topk by (cluster, node, namespace, pod, container) (1, swaplens_container_info)
    record: container:swaplens_thrash_bytes_per_second:top20
  - expr: topk by (cluster) (20, max by (cluster, node) (1 - swaplens_node_memory_available_bytes / swaplens_node_memory_total_bytes))
    record: node:swaplens_memory_used_ratio:top20
  - expr: topk by (cluster) (20, max by (cluster, node) (1 - swaplens_node_swap_free_bytes / (swaplens_node_swap_total_bytes
      > 0)))
    record: node:swaplens_swap_used_ratio:top20
  - expr: topk by (cluster) (20, max by (cluster, node) (swaplens_node_thrash_bytes_per_second))
    record: node:swaplens_thrash_bytes_per_second:top20
  - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_swap_total_bytes))
    record: cluster:swaplens_swap_total_bytes:sum
  - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_swap_free_bytes))
    record: cluster:swaplens_swap_free_bytes:sum
  - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_swap_entitled_bytes))
    record: cluster:swaplens_swap_entitled_bytes:sum
  - expr: sum by (cluster) (max by (cluster, node) (swaplens_node_thrash_bytes_per_second))
    record: cluster:swaplens_thrash_bytes_per_second:sum
  - expr: count by (cluster) (group by (cluster, node) (swaplens_build_info))
    record: cluster:swaplens_agents:count
  - expr: sum by (cluster) (1 - min by (cluster, node) (swaplens_source_up or up{job="swaplens"}))
    record: cluster:swaplens_agents_impaired:count
  - expr: |-
      sum by (cluster, boundary) (max by (cluster, node, boundary) (
        last_over_time(swaplens_node_oom_kills_total[10m]) - min_over_time(swaplens_node_oom_kills_total[10m])
      ))
    record: boundary:swaplens_oom_kills:increase10m
  - expr: |-
      sum by (cluster, boundary) (max by (cluster, node, boundary) (
        last_over_time(swaplens_node_oom_kills_total[1h]) - min_over_time(swaplens_node_oom_kills_total[1h])
      ))
    record: boundary:swaplens_oom_kills:increase1h
  - expr: |-
      topk by (cluster) (50, max by (cluster, node, namespace, pod, container, unit, boundary, swap) (
        swaplens_container_last_oom_timestamp_seconds
        or swaplens_pod_last_oom_timestamp_seconds
        or swaplens_unit_last_oom_timestamp_seconds
        or swaplens_node_last_oom_timestamp_seconds
      ))
    record: victim:swaplens_last_oom_timestamp_seconds:top50
