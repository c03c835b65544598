{{- $window := .Values.alerts.inferenceSlowed.window }}
# The inference servers' own metrics, under one name for each figure. Where a server has a current
# and an older name, the first that exists counts.
name: swaplens.inference-figures
interval: 30s
rules:
  {{- /* Each mean is the sum of seconds over a count. A third item converts the sum to seconds. */}}
  {{- range $name, $sources := dict
    "token_seconds" (list
      (list "vllm:inter_token_latency_seconds_sum" "vllm:inter_token_latency_seconds_count")
      (list "vllm:time_per_output_token_seconds_sum" "vllm:time_per_output_token_seconds_count")
      (list "sglang:inter_token_latency_seconds_sum" "sglang:inter_token_latency_seconds_count")
      (list "sglang:time_per_output_token_seconds_sum" "sglang:time_per_output_token_seconds_count")
      (list "tgi_request_mean_time_per_token_duration_sum" "tgi_request_mean_time_per_token_duration_count")
      (list "llamacpp:tokens_predicted_seconds_total" "llamacpp:tokens_predicted_total"))
    "first_token_seconds" (list
      (list "vllm:time_to_first_token_seconds_sum" "vllm:time_to_first_token_seconds_count")
      (list "sglang:time_to_first_token_seconds_sum" "sglang:time_to_first_token_seconds_count")
      (list "nv_inference_first_response_histogram_ms_sum" "nv_inference_first_response_histogram_ms_count" " / 1e3"))
    "compute_seconds" (list
      (list "nv_inference_compute_infer_duration_us" "nv_inference_request_success" " / 1e6"))
  }}
  {{- $sums := list }}
  {{- $counts := list }}
  {{- range $sources }}
    {{- $sums = append $sums (printf `rate(%s{pod!=""}[%s])%s` (index . 0) $window (slice . 2 | join "")) }}
    {{- $counts = append $counts (printf `rate(%s{pod!=""}[%s])` (index . 1) $window) }}
  {{- end }}
  - record: pod:swaplens_inference_{{ $name }}:mean
    expr: |-
      {{- include "swaplens.byServer" (list $ "sum" $sums) | nindent 6 }}
      / (
        {{- include "swaplens.byServer" (list $ "sum" $counts) | nindent 8 }} > 0
      )
  {{- end }}

  # `progress` moves during a request. Most token counters move only when one ends.
  {{- range $name, $counters := dict
    "tokens" (list "vllm:generation_tokens_total" "sglang:generation_tokens_total" "tgi_request_generated_tokens_sum" "llamacpp:tokens_predicted_total")
    "progress" (list "vllm:generation_tokens_total" "sglang:inter_token_latency_seconds_count" "sglang:time_per_output_token_seconds_count" "tgi_batch_inference_count" "nv_inference_exec_count" "llamacpp:n_decode_total")
    "preemptions" (list "vllm:num_preemptions_total" "sglang:num_retracted_requests_total")
  }}
  {{- $rates := list }}
  {{- range $counters }}{{ $rates = append $rates (printf `rate(%s{pod!=""}[%s])` . $window) }}{{ end }}
  - record: pod:swaplens_inference_{{ $name }}:rate
    expr: |-
      {{- include "swaplens.byServer" (list $ "sum" $rates) | nindent 6 }}
  {{- end }}

  {{- range $name, $gauges := dict
    "requests_waiting:sum" (list "vllm:num_requests_waiting" "sglang:num_queue_reqs" "tgi_queue_size" "nv_inference_pending_request_count" "llamacpp:requests_deferred")
    "requests_running:sum" (list "vllm:num_requests_running" "sglang:num_running_reqs" "tgi_batch_current_size" "llamacpp:requests_processing")
    "kv_cache_usage_ratio:max" (list "vllm:kv_cache_usage_perc" "vllm:gpu_cache_usage_perc" "sglang:token_usage")
  }}
  {{- $series := list }}
  {{- range $gauges }}{{ $series = append $series (printf `%s{pod!=""}` .) }}{{ end }}
  - record: pod:swaplens_inference_{{ $name }}
    expr: |-
      {{- include "swaplens.byServer" (list $ (splitList ":" $name | last) $series) | nindent 6 }}
  {{- end }}
