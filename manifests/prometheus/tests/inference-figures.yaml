# Series in each server's own shape. Samples are 30 s apart, so a step of 300 is 10 a second.
rule_files: [../rules.yaml]
evaluation_interval: 30s

tests:
  - name: each server's figures
    interval: 30s
    input_series:
      # Two engines, and the old name beside the new, as in vLLM 0.11.
      - { series: 'vllm:inter_token_latency_seconds_sum{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+6x8 }
      - { series: 'vllm:inter_token_latency_seconds_count{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+300x8 }
      - { series: 'vllm:inter_token_latency_seconds_sum{namespace="ml", pod="vllm", model_name="m", engine="1"}', values: 0+42x8 }
      - { series: 'vllm:inter_token_latency_seconds_count{namespace="ml", pod="vllm", model_name="m", engine="1"}', values: 0+900x8 }
      - { series: 'vllm:time_per_output_token_seconds_sum{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+6x8 }
      - { series: 'vllm:time_per_output_token_seconds_count{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+300x8 }
      - { series: 'vllm:time_to_first_token_seconds_sum{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+5x8 }
      - { series: 'vllm:time_to_first_token_seconds_count{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+10x8 }
      - { series: 'vllm:generation_tokens_total{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+300x8 }
      - { series: 'vllm:generation_tokens_total{namespace="ml", pod="vllm", model_name="m", engine="1"}', values: 0+900x8 }
      - { series: 'vllm:num_preemptions_total{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0+3x8 }
      - { series: 'vllm:num_requests_waiting{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 2x8 }
      - { series: 'vllm:num_requests_waiting{namespace="ml", pod="vllm", model_name="m", engine="1"}', values: 3x8 }
      - { series: 'vllm:num_requests_running{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 8x8 }
      - { series: 'vllm:kv_cache_usage_perc{namespace="ml", pod="vllm", model_name="m", engine="0"}', values: 0.5x8 }
      - { series: 'vllm:kv_cache_usage_perc{namespace="ml", pod="vllm", model_name="m", engine="1"}', values: 0.75x8 }
      # Scraped by two monitors.
      - { series: 'vllm:time_per_output_token_seconds_sum{namespace="ml", pod="old-vllm", model_name="m"}', values: 0+9x8 }
      - { series: 'vllm:time_per_output_token_seconds_count{namespace="ml", pod="old-vllm", model_name="m"}', values: 0+300x8 }
      - { series: 'vllm:gpu_cache_usage_perc{namespace="ml", pod="old-vllm", model_name="m"}', values: 0.25x8 }
      - { series: 'vllm:generation_tokens_total{namespace="ml", pod="old-vllm", model_name="m", job="a"}', values: 0+300x8 }
      - { series: 'vllm:generation_tokens_total{namespace="ml", pod="old-vllm", model_name="m", job="b", service="s"}', values: 0+300x8 }

      - { series: 'sglang:inter_token_latency_seconds_sum{namespace="ml", pod="sglang", model_name="m"}', values: 0+6x8 }
      - { series: 'sglang:inter_token_latency_seconds_count{namespace="ml", pod="sglang", model_name="m"}', values: 0+600x8 }
      - { series: 'sglang:time_to_first_token_seconds_sum{namespace="ml", pod="sglang", model_name="m"}', values: 0+2x8 }
      - { series: 'sglang:time_to_first_token_seconds_count{namespace="ml", pod="sglang", model_name="m"}', values: 0+10x8 }
      - { series: 'sglang:generation_tokens_total{namespace="ml", pod="sglang", model_name="m"}', values: 0+630x8 }
      - { series: 'sglang:num_retracted_requests_total{namespace="ml", pod="sglang", model_name="m"}', values: 0+6x8 }
      - { series: 'sglang:num_queue_reqs{namespace="ml", pod="sglang", model_name="m", tp_rank="0"}', values: 4x8 }
      - { series: 'sglang:num_queue_reqs{namespace="ml", pod="sglang", model_name="m", tp_rank="1"}', values: 4x8 }
      - { series: 'sglang:num_running_reqs{namespace="ml", pod="sglang", model_name="m"}', values: 6x8 }
      - { series: 'sglang:token_usage{namespace="ml", pod="sglang", model_name="m"}', values: 0.9x8 }
      - { series: 'sglang:time_per_output_token_seconds_sum{namespace="ml", pod="old-sglang", model_name="m"}', values: 0+6x8 }
      - { series: 'sglang:time_per_output_token_seconds_count{namespace="ml", pod="old-sglang", model_name="m"}', values: 0+300x8 }

      - { series: 'tgi_request_mean_time_per_token_duration_sum{namespace="ml", pod="tgi"}', values: 0+0.5x8 }
      - { series: 'tgi_request_mean_time_per_token_duration_count{namespace="ml", pod="tgi"}', values: 0+10x8 }
      - { series: 'tgi_request_generated_tokens_sum{namespace="ml", pod="tgi"}', values: 0+1500x8 }
      - { series: 'tgi_batch_inference_count{namespace="ml", pod="tgi", method="decode"}', values: 0+570x8 }
      - { series: 'tgi_batch_inference_count{namespace="ml", pod="tgi", method="prefill"}', values: 0+30x8 }
      - { series: 'tgi_queue_size{namespace="ml", pod="tgi"}', values: 7x8 }
      - { series: 'tgi_batch_current_size{namespace="ml", pod="tgi"}', values: 3x8 }

      - { series: 'nv_inference_compute_infer_duration_us{namespace="ml", pod="triton", model="m", version="1"}', values: 0+4.5e6x8 }
      - { series: 'nv_inference_request_success{namespace="ml", pod="triton", model="m", version="1"}', values: 0+60x8 }
      - { series: 'nv_inference_exec_count{namespace="ml", pod="triton", model="m", version="1"}', values: 0+30x8 }
      - { series: 'nv_inference_pending_request_count{namespace="ml", pod="triton", model="m", version="1"}', values: 9x8 }
      - { series: 'nv_inference_first_response_histogram_ms_sum{namespace="ml", pod="triton", model="m", version="1"}', values: 0+2400x8 }
      - { series: 'nv_inference_first_response_histogram_ms_count{namespace="ml", pod="triton", model="m", version="1"}', values: 0+60x8 }

      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="llama"}', values: 0+27.9x8 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="llama"}', values: 0+90x8 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="llama"}', values: 0+120x8 }
      - { series: 'llamacpp:requests_deferred{namespace="ml", pod="llama"}', values: 0x8 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="llama"}', values: 1x8 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="idle"}', values: 31x8 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="idle"}', values: 100x8 }
      - { series: 'vllm:num_requests_waiting{job="outside-kubernetes"}', values: 1x8 }
    promql_expr_test:
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_token_seconds:mean) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 0.04 }
          - { labels: '{namespace="ml", pod="old-vllm"}', value: 0.03 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 0.01 }
          - { labels: '{namespace="ml", pod="old-sglang"}', value: 0.02 }
          - { labels: '{namespace="ml", pod="tgi"}', value: 0.05 }
          - { labels: '{namespace="ml", pod="llama"}', value: 0.31 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_first_token_seconds:mean) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 0.5 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 0.2 }
          - { labels: '{namespace="ml", pod="triton"}', value: 0.04 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_compute_seconds:mean) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="triton"}', value: 0.075 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_tokens:rate) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 40 }
          - { labels: '{namespace="ml", pod="old-vllm"}', value: 10 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 21 }
          - { labels: '{namespace="ml", pod="tgi"}', value: 50 }
          - { labels: '{namespace="ml", pod="llama"}', value: 3 }
          - { labels: '{namespace="ml", pod="idle"}', value: 0 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_progress:rate) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 40 }
          - { labels: '{namespace="ml", pod="old-vllm"}', value: 10 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 20 }
          - { labels: '{namespace="ml", pod="old-sglang"}', value: 10 }
          - { labels: '{namespace="ml", pod="tgi"}', value: 20 }
          - { labels: '{namespace="ml", pod="triton"}', value: 1 }
          - { labels: '{namespace="ml", pod="llama"}', value: 4 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_preemptions:rate) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 0.1 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 0.2 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_requests_waiting:sum) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 5 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 4 }
          - { labels: '{namespace="ml", pod="tgi"}', value: 7 }
          - { labels: '{namespace="ml", pod="triton"}', value: 9 }
          - { labels: '{namespace="ml", pod="llama"}', value: 0 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_requests_running:sum) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 8 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 6 }
          - { labels: '{namespace="ml", pod="tgi"}', value: 3 }
          - { labels: '{namespace="ml", pod="llama"}', value: 1 }
      - eval_time: 4m
        expr: round(1000 * pod:swaplens_inference_kv_cache_usage_ratio:max) / 1000
        exp_samples:
          - { labels: '{namespace="ml", pod="vllm"}', value: 0.75 }
          - { labels: '{namespace="ml", pod="old-vllm"}', value: 0.25 }
          - { labels: '{namespace="ml", pod="sglang"}', value: 0.9 }
