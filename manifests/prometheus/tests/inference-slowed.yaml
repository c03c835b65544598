# Each pod is named after its case. A well server makes 50 tokens in 15.5 s, and a slow one 5
# in 13 s. Trouble starts after 15 min.
rule_files: [../rules.yaml]
evaluation_interval: 30s
group_eval_order: [swaplens.inference-figures, swaplens.inference-slowed]

tests:
  - name: a starved server pages with its factor, for longer than the baseline reaches back
    interval: 30s
    input_series:
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="starved"}', values: 0+15.5x30 478+13x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="starved"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="starved"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="starved"}', values: 1x200 }
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="starved", node="n", container="c"}', values: 0x30 7.5e9+7.5e9x169 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="starved", node="n", container="c", kind="some"}', values: 0x30 7.5+7.5x169 }
      - { series: 'swaplens_container_info{namespace="ml", pod="starved", node="n", container="c", workload_kind="Deployment", workload="llm"}', values: 1x200 }
    alert_rule_test:
      - { eval_time: 18m, alertname: SwaplensInferenceSlowed }
      - eval_time: 21m
        alertname: SwaplensInferenceSlowed
        exp_alerts: &slowed
          - exp_labels: { severity: critical, node: "n", namespace: ml, pod: starved, workload_kind: Deployment, workload: llm }
            exp_annotations:
              summary: The server in ml/starved is 8.4 times slower while it thrashes.
              description: &description >-
                It, or a worker of its group, keeps reading pages back from swap or from files. The
                two were seen together: more load may account for a part.
              why: kubectl swaplens why ml/starved
              runbook_url: docs/runbook.md#swaplensinferenceslowed
      - { eval_time: 95m, alertname: SwaplensInferenceSlowed, exp_alerts: *slowed }

  - name: a frozen server pages and stays, whether or not it answers scrapes
    interval: 30s
    input_series:
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="frozen"}', values: 0+15.5x30 465x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="frozen"}', values: 0+50x30 1500x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="frozen"}', values: 0+50x30 1500x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="frozen"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="frozen", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="mute"}', values: 0+15.5x30 stale }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="mute"}', values: 0+50x30 stale }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="mute"}', values: 0+50x30 stale }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="mute"}', values: 0x30 stale }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="mute", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'up{namespace="ml", pod="mute"}', values: 1x30 0x169 }
      - { series: 'scrape_duration_seconds{namespace="ml", pod="mute"}', values: 0.01x30 10x169 }
    alert_rule_test:
      - eval_time: 22m
        alertname: SwaplensInferenceSlowed
        exp_alerts: &stopped
          - exp_labels: { severity: critical, namespace: ml, pod: frozen }
            exp_annotations:
              summary: The server in ml/frozen has stopped answering while it thrashes.
              description: *description
              why: kubectl swaplens why ml/frozen
              runbook_url: docs/runbook.md#swaplensinferenceslowed
          - exp_labels: { severity: critical, namespace: ml, pod: mute }
            exp_annotations:
              summary: The server in ml/mute has stopped answering while it thrashes.
              description: *description
              why: kubectl swaplens why ml/mute
              runbook_url: docs/runbook.md#swaplensinferenceslowed
      - { eval_time: 95m, alertname: SwaplensInferenceSlowed, exp_alerts: *stopped }

  - name: it stays quiet
    interval: 30s
    input_series:
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="load-alone"}', values: 0+15.5x30 478+13x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="load-alone"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="load-alone"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="load-alone"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="load-alone", node="n", container="c"}', values: 0x200 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="thrash-alone"}', values: 0+15.5x30 483+18x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="thrash-alone"}', values: 0+50x200 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="thrash-alone"}', values: 0+50x200 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="thrash-alone"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="thrash-alone", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="idle"}', values: 0+15.5x30 465x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="idle"}', values: 0+50x30 1500x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="idle"}', values: 0+50x30 1500x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="idle"}', values: 1x30 0x169 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="idle", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="one-long-request"}', values: 0+15.5x30 465x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="one-long-request"}', values: 0+50x30 1500x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="one-long-request"}', values: 0+50x200 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="one-long-request"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="one-long-request", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="warms-up"}', values: _x10 0x16 26x1 52x1 67.5+15.5x161 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="warms-up"}', values: _x10 0x16 10x1 20x1 70+50x161 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="warms-up"}', values: _x10 0x16 10x1 20x1 70+50x161 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="warms-up"}', values: _x10 1x190 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="warms-up", node="n", container="c"}', values: 0+2.5e8x30 7.5e9x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="restarts"}', values: 0+15.5x30 stale }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="restarts"}', values: 0+50x30 stale }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="restarts"}', values: 0+50x30 stale }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="restarts"}', values: 1x30 stale }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="restarts", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'up{namespace="ml", pod="restarts"}', values: 1x30 0x169 }
      - { series: 'scrape_duration_seconds{namespace="ml", pod="restarts"}', values: 0.01x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="no-server", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'up{namespace="ml", pod="no-server"}', values: 0x200 }
      - { series: 'scrape_duration_seconds{namespace="ml", pod="no-server"}', values: 10x200 }
    promql_expr_test:
      - eval_time: 35m
        expr: count by (pod) (count_over_time(ALERTS{alertname="SwaplensInferenceSlowed", alertstate="firing"}[2h]))
        exp_samples: []

  - name: it finds the harm in groups, new pods, long requests and Triton, and ends with it
    interval: 30s
    input_series:
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="group-0"}', values: 0+15.5x30 478+13x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="group-0"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="group-0"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="group-0"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="group-0-1", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="group-0-2", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="group-1"}', values: 0+15.5x30 478+13x169 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="group-1"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="group-1"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="group-1"}', values: 1x200 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="replaced"}', values: 0+15.5x30 stale }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="replaced"}', values: 0+50x30 stale }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="replaced"}', values: 0+50x30 stale }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="replaced"}', values: 1x30 stale }
      - { series: 'swaplens_container_info{namespace="ml", pod="replaced", node="n", container="c", workload_kind="Deployment", workload="llm"}', values: 1x60 stale }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="born-starved"}', values: _x34 0+13x160 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="born-starved"}', values: _x34 0+5x160 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="born-starved"}', values: _x34 0+5x160 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="born-starved"}', values: _x34 1x160 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="born-starved", node="n", container="c"}', values: _x32 0+2.5e8x160 }
      - { series: 'swaplens_container_info{namespace="ml", pod="born-starved", node="n", container="c", workload_kind="Deployment", workload="llm"}', values: _x32 1x160 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="slow-to-start"}', values: _x34 0+13x8 119.5+15.5x141 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="slow-to-start"}', values: _x34 0+5x8 90+50x141 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="slow-to-start"}', values: _x34 0+5x8 90+50x141 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="slow-to-start"}', values: _x34 1x160 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="slow-to-start", node="n", container="c"}', values: _x32 0+2.5e8x10 2.5e9x141 }
      - { series: 'swaplens_container_info{namespace="ml", pod="slow-to-start", node="n", container="c", workload_kind="Deployment", workload="llm"}', values: _x32 1x160 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="long-requests"}', values: 0+15.5x30 465x11 725x19 985x19 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="long-requests"}', values: 0+50x30 1500x11 1600x19 1700x19 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="long-requests"}', values: 0+50x30 1505+5x169 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="long-requests"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="long-requests", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'nv_inference_compute_infer_duration_us{namespace="ml", pod="triton"}', values: 0+500000x30 1.6e7+1e6x169 }
      - { series: 'nv_inference_request_success{namespace="ml", pod="triton"}', values: 0+30x200 }
      - { series: 'nv_inference_exec_count{namespace="ml", pod="triton"}', values: 0+30x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="triton", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x169 }
      - { series: 'llamacpp:tokens_predicted_seconds_total{namespace="ml", pod="resized"}', values: 0+15.5x30 478+13x19 740.5+15.5x141 }
      - { series: 'llamacpp:tokens_predicted_total{namespace="ml", pod="resized"}', values: 0+50x30 1505+5x19 1650+50x141 }
      - { series: 'llamacpp:n_decode_total{namespace="ml", pod="resized"}', values: 0+50x30 1505+5x19 1650+50x141 }
      - { series: 'llamacpp:requests_processing{namespace="ml", pod="resized"}', values: 1x200 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="resized", node="n", container="c"}', values: 0x30 2.5e8+2.5e8x19 5e9x141 }
    promql_expr_test:
      - eval_time: 35m
        expr: count by (pod) (count_over_time(ALERTS{alertname="SwaplensInferenceSlowed", alertstate="firing"}[2h]))
        exp_samples:
          - { labels: '{pod="group-0"}', value: 1 }
          - { labels: '{pod="born-starved"}', value: 1 }
          - { labels: '{pod="long-requests"}', value: 1 }
          - { labels: '{pod="triton"}', value: 1 }
          - { labels: '{pod="resized"}', value: 1 }
      - { eval_time: 35m, expr: 'ALERTS{alertname="SwaplensInferenceSlowed", pod="resized"}' }
