# Each pod is named after its case. Samples are 30 s apart, the longest interval supported.
rule_files: [../rules.yaml]
evaluation_interval: 30s

tests:
  - name: SwaplensSwapEntitlementHigh fires and says whether pages come back
    interval: 30s
    input_series:
      - { series: 'swaplens_container_swap_entitlement_used_ratio{node="n", namespace="ml", pod="cold", container="c"}', values: 0.72x20 }
      - { series: 'swaplens_container_swap_usage_bytes{node="n", namespace="ml", pod="cold", container="c"}', values: 5e7x20 }
      - { series: 'swaplens_container_thrash_bytes_per_second{node="n", namespace="ml", pod="cold", container="c"}', values: 0x20 }
      - { series: 'swaplens_container_info{node="n", namespace="ml", pod="cold", container="c", workload_kind="Deployment", workload="w"}', values: 1x20 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{node="n", namespace="ml", pod="hot", container="c"}', values: 1.2x20 }
      - { series: 'swaplens_container_swap_usage_bytes{node="n", namespace="ml", pod="hot", container="c"}', values: 5e7x20 }
      - { series: 'swaplens_container_thrash_bytes_per_second{node="n", namespace="ml", pod="hot", container="c"}', values: 2097152x20 }
    alert_rule_test:
      - { eval_time: 4m30s, alertname: SwaplensSwapEntitlementHigh }
      - eval_time: 5m
        alertname: SwaplensSwapEntitlementHigh
        exp_alerts:
          - exp_labels: { severity: critical, node: "n", namespace: ml, pod: cold, container: c, workload_kind: Deployment, workload: w }
            exp_annotations:
              summary: Container c of ml/cold holds 72% of its swap entitlement.
              description: >-
                Pages are not being read back: it has lost headroom, not speed. Swap usage does not
                fall by itself. Once the entitlement is used up, growth past the memory limit ends
                in an OOM kill.
                No shortage on the node was seen, so it has outgrown its limit: raise that.
              why: kubectl swaplens why ml/cold
              runbook_url: docs/runbook.md#swaplensswapentitlementhigh
          - exp_labels: { severity: critical, node: "n", namespace: ml, pod: hot, container: c }
            exp_annotations:
              summary: Container c of ml/hot holds 120% of its swap entitlement.
              description: >-
                Pages are being read back at 2MiB/s. Swap usage does not fall by itself. Once the
                entitlement is used up, growth past the memory limit ends in an OOM kill.
                No shortage on the node was seen, so it has outgrown its limit: raise that.
              why: kubectl swaplens why ml/hot
              runbook_url: docs/runbook.md#swaplensswapentitlementhigh

  - name: SwaplensSwapEntitlementHigh stays quiet and does not flap
    interval: 30s
    input_series:
      - { series: 'swaplens_container_swap_entitlement_used_ratio{namespace="ml", pod="under-half"}', values: 0.49x80 }
      - { series: 'swaplens_container_swap_usage_bytes{namespace="ml", pod="under-half"}', values: 5e7x80 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{namespace="ml", pod="tiny"}', values: 0.9x80 }
      - { series: 'swaplens_container_swap_usage_bytes{namespace="ml", pod="tiny"}', values: 16777216x80 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{namespace="ml", pod="brief"}', values: 0.9x8 0.47x72 }
      - { series: 'swaplens_container_swap_usage_bytes{namespace="ml", pod="brief"}', values: 5e7x80 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{namespace="ml", pod="hovers"}', values: 0.51x12 0.49x20 0.51x12 0.48x35 }
      - { series: 'swaplens_container_swap_usage_bytes{namespace="ml", pod="hovers"}', values: 5e7x80 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{namespace="ml", pod="scrape-gap"}', values: 0.6x12 stale _x6 0.6x62 }
      - { series: 'swaplens_container_swap_usage_bytes{namespace="ml", pod="scrape-gap"}', values: 5e7x12 stale _x6 5e7x62 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{namespace="ml", pod="recovers"}', values: 0.6x19 0.4x60 }
      - { series: 'swaplens_container_swap_usage_bytes{namespace="ml", pod="recovers"}', values: 5e7x80 }
    promql_expr_test:
      # Evaluations spent firing: all 71 from 5m to 40m, or until 5 min after the fall at 10m.
      - eval_time: 40m
        expr: sum by (pod) (count_over_time(ALERTS{alertname="SwaplensSwapEntitlementHigh", alertstate="firing"}[1h]))
        exp_samples:
          - { labels: '{pod="hovers"}', value: 71 }
          - { labels: '{pod="scrape-gap"}', value: 71 }
          - { labels: '{pod="recovers"}', value: 20 }

  - name: SwaplensThrashing
    interval: 30s
    input_series:
      # 62914560 a sample is 2 MiB/s, and 6 a sample is a fifth of the time.
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="stalls", container="c"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="stalls", container="c", kind="some"}', values: 0+6x30 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="no-psi", container="c"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="requests-gpu", container="sidecar"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_gpu_request{namespace="ml", pod="requests-gpu", container="c"}', values: 1x30 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="holds-vram", container="c"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_gpu_memory_bytes{namespace="ml", pod="holds-vram", container="c", gpu_uuid="g"}', values: 1e9x14 stale }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="no-stall", container="c"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="no-stall", container="c", kind="some"}', values: 0+0.3x30 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="stalls-on-files", container="c"}', values: 0x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="stalls-on-files", container="c", kind="some"}', values: 0+6x30 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="one-burst", container="c"}', values: 0x4 4e9x26 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="no-stall", container="c"}', values: 0+0.3x30 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="stalls-on-io", container="c"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="stalls-on-io", container="c", kind="some"}', values: 0+0.6x30 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="stalls-on-io", container="c"}', values: 0+4.5x30 }
    promql_expr_test:
      - eval_time: 15m
        expr: count by (pod, severity) (count_over_time(ALERTS{alertname="SwaplensThrashing", alertstate="firing"}[1h]))
        exp_samples:
          - { labels: '{pod="stalls", severity="warning"}', value: 1 }
          - { labels: '{pod="no-psi", severity="warning"}', value: 1 }
          - { labels: '{pod="stalls-on-io", severity="warning"}', value: 1 }
          - { labels: '{pod="requests-gpu", severity="warning"}', value: 1 }
          - { labels: '{pod="holds-vram", severity="warning"}', value: 1 }
      - eval_time: 15m
        expr: count by (pod, severity) (count_over_time(ALERTS{alertname="SwaplensGPUPodThrashing", alertstate="firing"}[1h]))
        exp_samples:
          - { labels: '{pod="requests-gpu", severity="critical"}', value: 1 }
          - { labels: '{pod="holds-vram", severity="critical"}', value: 1 }

  - name: SwaplensThrashing names the pod and the rate
    interval: 30s
    input_series:
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="p", container="c"}', values: 0+62914560x20 }
      - { series: 'swaplens_container_gpu_request{namespace="ml", pod="p", container="c"}', values: 1x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SwaplensThrashing
        exp_alerts:
          - exp_labels: { severity: warning, holds_gpu: "true", namespace: ml, pod: p, container: c }
            exp_annotations:
              summary: &summary Container c of ml/p is reading 2MiB/s back from swap.
              description: &description >-
                The memory it works on does not fit in its RAM, so it waits for the swap device
                while its pod holds a GPU.
                No shortage on the node was seen, so it has outgrown its limit: raise that.
              why: kubectl swaplens why ml/p
              runbook_url: docs/runbook.md#swaplensthrashing
      - eval_time: 10m
        alertname: SwaplensGPUPodThrashing
        exp_alerts:
          - exp_labels: { severity: critical, holds_gpu: "true", namespace: ml, pod: p, container: c }
            exp_annotations:
              summary: *summary
              description: *description
              why: kubectl swaplens why ml/p
              runbook_url: docs/runbook.md#swaplensgpupodthrashing

  - name: where the kernel counts too little swap-in, the agent's rate decides
    interval: 30s
    input_series:
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="old-kernel", container="c"}', values: 0+3e6x20 }
      - { series: 'swaplens_container_thrash_bytes_per_second{namespace="ml", pod="old-kernel", container="c"}', values: 2097152x20 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="calm", container="c"}', values: 0+3e6x20 }
      - { series: 'swaplens_container_thrash_bytes_per_second{namespace="ml", pod="calm", container="c"}', values: 2097152x20 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="calm", container="c", kind="some"}', values: 0x20 }
      - { series: 'swaplens_container_swap_in_bytes_total{namespace="ml", pod="new-kernel", container="c"}', values: 0+3e6x20 }
      - { series: 'swaplens_container_swap_out_bytes_total{namespace="ml", pod="new-kernel", container="c"}', values: 0+3e6x20 }
      - { series: 'swaplens_container_thrash_bytes_per_second{namespace="ml", pod="new-kernel", container="c"}', values: 2097152x20 }
    promql_expr_test:
      - eval_time: 10m
        expr: count by (pod) (ALERTS{alertname="SwaplensThrashing", alertstate="firing"})
        exp_samples: [{ labels: '{pod="old-kernel"}', value: 1 }]
      - eval_time: 10m
        expr: count by (pod) (pod:swaplens_thrashing:group)
        exp_samples: [{ labels: '{pod="old-kernel"}', value: 1 }, { labels: '{pod="calm"}', value: 1 }]

  - name: SwaplensFileThrashing
    interval: 30s
    input_series:
      # llama.cpp under too low a limit: 240 MiB/s read again, and a quarter of its time stalled.
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="starved", container="c"}', values: 0+7549747200x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="starved", container="c", kind="some"}', values: 0+7.5x30 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="starved", container="c"}', values: 0x30 }
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="stalls-on-io", container="c"}', values: 0x6 0+62914560x23 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="stalls-on-io", container="c", kind="some"}', values: 0+0.6x30 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="stalls-on-io", container="c"}', values: 0+4.5x30 }
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="no-psi", container="c"}', values: 0x6 0+62914560x23 }
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="first-read", container="c"}', values: 0x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="first-read", container="c", kind="some"}', values: 0+3x30 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="first-read", container="c"}', values: 0+27x30 }
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="keeps-up", container="c"}', values: 0+62914560x30 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="keeps-up", container="c", kind="some"}', values: 0+0.3x30 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="keeps-up", container="c"}', values: 0+0.3x30 }
      - { series: 'swaplens_container_file_refault_bytes_total{namespace="ml", pod="reloads-for-2-min", container="c"}', values: 0x4 0+4e9x4 16e9x21 }
      - { series: 'swaplens_container_io_stall_seconds_total{namespace="ml", pod="reloads-for-2-min", container="c"}', values: 0+27x30 }
    alert_rule_test:
      - eval_time: 6m
        alertname: SwaplensFileThrashing
        exp_alerts:
          - exp_labels: { severity: warning, namespace: ml, pod: starved, container: c }
            exp_annotations:
              summary: Container c of ml/starved is reading 240MiB/s of its files again.
              description: >-
                The files it works on, such as mapped weights, do not fit in its RAM, so it waits
                for the disk. Its working set and its swap do not show this.
                No shortage on the node was seen, so it has outgrown its limit: raise that.
              why: kubectl swaplens why ml/starved
              runbook_url: docs/runbook.md#swaplensfilethrashing
    promql_expr_test:
      - eval_time: 15m
        expr: count by (pod) (count_over_time(ALERTS{alertname="SwaplensFileThrashing", alertstate="firing"}[1h]))
        exp_samples:
          - { labels: '{pod="starved"}', value: 1 }
          - { labels: '{pod="stalls-on-io"}', value: 1 }
          - { labels: '{pod="no-psi"}', value: 1 }

  - name: SwaplensMemoryNearLimit
    interval: 30s
    input_series:
      - { series: 'swaplens_container_memory_working_set_bytes{namespace="ml", pod="stalls", container="c"}', values: 92x40 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="stalls", container="c"}', values: 100x40 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="stalls", container="c", kind="some"}', values: 0+3x40 }
      - { series: 'swaplens_container_memory_working_set_bytes{namespace="ml", pod="full-but-calm"}', values: 99x40 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="full-but-calm"}', values: 100x40 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="full-but-calm", kind="some"}', values: 5x40 }
      - { series: 'swaplens_container_memory_working_set_bytes{namespace="ml", pod="unlimited"}', values: 99x40 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="unlimited"}', values: Inf+0x40 }
      - { series: 'swaplens_container_memory_stall_seconds_total{namespace="ml", pod="unlimited", kind="some"}', values: 0+3x40 }
      - { series: 'swaplens_container_memory_working_set_bytes{namespace="ml", pod="no-psi-96"}', values: 96x40 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="no-psi-96"}', values: 100x40 }
      - { series: 'swaplens_container_memory_working_set_bytes{namespace="ml", pod="no-psi-92"}', values: 92x40 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="no-psi-92"}', values: 100x40 }
    alert_rule_test:
      - eval_time: 14m30s
        alertname: SwaplensMemoryNearLimit
        exp_alerts:
          - exp_labels: { severity: warning, namespace: ml, pod: stalls, container: c }
            exp_annotations:
              summary: Container c of ml/stalls is at 92% of its memory limit.
              description: This close to the limit, each allocation first has to drop cache or swap something out.
              why: kubectl swaplens why ml/stalls
              runbook_url: docs/runbook.md#swaplensmemorynearlimit
    promql_expr_test:
      - eval_time: 15m
        expr: count by (pod) (ALERTS{alertname="SwaplensMemoryNearLimit", alertstate="firing"})
        exp_samples:
          - { labels: '{pod="stalls"}', value: 1 }
          - { labels: '{pod="no-psi-96"}', value: 1 }

  - name: SwaplensOOMImminent
    interval: 30s
    input_series:
      - { series: 'swaplens_container_headroom_bytes{namespace="ml", pod="leaks", container="c"}', values: 150-5x30 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="leaks", container="c"}', values: 1000x30 }
      - { series: 'swaplens_container_headroom_bytes{namespace="ml", pod="loads-in-3-min"}', values: 1000-160x6 40x23 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="loads-in-3-min"}', values: 1000x30 }
      - { series: 'swaplens_container_headroom_bytes{namespace="ml", pod="loads-in-10-min"}', values: 1000-49x20 20x9 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="loads-in-10-min"}', values: 1000x30 }
      - { series: 'swaplens_container_headroom_bytes{namespace="ml", pod="hours-away"}', values: 90-0.2x30 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="hours-away"}', values: 1000x30 }
      - { series: 'swaplens_container_headroom_bytes{namespace="ml", pod="unlimited"}', values: 150-5x30 }
      - { series: 'swaplens_container_memory_limit_bytes{namespace="ml", pod="unlimited"}', values: Inf+0x30 }
    alert_rule_test:
      - eval_time: 9m
        alertname: SwaplensOOMImminent
        exp_alerts:
          - exp_labels: { severity: warning, namespace: ml, pod: leaks, container: c }
            exp_annotations:
              summary: Container c of ml/leaks has 60B left before an OOM kill.
              description: At its present growth, RAM and swap run out within 600 s.
              why: kubectl swaplens why ml/leaks
              runbook_url: docs/runbook.md#swaplensoomimminent
    promql_expr_test:
      - eval_time: 15m
        expr: count by (pod) (count_over_time(ALERTS{alertname="SwaplensOOMImminent", alertstate="firing"}[1h]))
        exp_samples: [{ labels: '{pod="leaks"}', value: 1 }]

  - name: A container that was pushed out is not told to raise its limit
    interval: 30s
    input_series:
      - { series: 'swaplens_container_memory_working_set_bytes{node="n", namespace="ml", pod="hog", container="c"}', values: 4294967296x20 }
      - { series: 'swaplens_container_memory_request_bytes{node="n", namespace="ml", pod="hog", container="c"}', values: 1073741824x20 }
      - { series: 'swaplens_container_memory_working_set_bytes{node="n", namespace="ml", pod="no-request", container="c"}', values: 1073741824x20 }
      - { series: 'swaplens_container_memory_working_set_bytes{node="n", namespace="ml", pod="modest", container="c"}', values: 5368709120x20 }
      - { series: 'swaplens_container_memory_request_bytes{node="n", namespace="ml", pod="modest", container="c"}', values: 6442450944x20 }
      - { series: 'swaplens_container_swap_entitlement_used_ratio{node="n", namespace="ml", pod="pushed", container="c"}', values: 0.8x20 }
      - { series: 'swaplens_container_swap_usage_bytes{node="n", namespace="ml", pod="pushed", container="c"}', values: 5e7x20 }
      - { series: 'swaplens_container_pushed_out{node="n", namespace="ml", pod="pushed", container="c"}', values: 1x20 }
      - { series: 'swaplens_container_swap_in_bytes_total{node="n", namespace="ml", pod="victim", container="c"}', values: 0+62914560x20 }
      - { series: 'swaplens_incident_open{node="n", namespace="ml", pod="victim", container="c", cause="node_pressure"}', values: 1x20 }
      - { series: 'swaplens_container_swap_in_bytes_total{node="n", namespace="ml", pod="grew-since", container="c"}', values: 0+62914560x20 }
      - { series: 'swaplens_container_pushed_out{node="n", namespace="ml", pod="grew-since", container="c"}', values: 1x20 }
      - { series: 'swaplens_incident_open{node="n", namespace="ml", pod="grew-since", container="c", cause="swap_thrash"}', values: 1x20 }
    alert_rule_test:
      - eval_time: 8m
        alertname: SwaplensSwapEntitlementHigh
        exp_alerts:
          - exp_labels: { severity: critical, node: "n", namespace: ml, pod: pushed, container: c }
            exp_annotations:
              summary: Container c of ml/pushed holds 80% of its swap entitlement.
              description: >-
                Swap usage does not fall by itself. Once the entitlement is used up, growth past
                the memory limit ends in an OOM kill.
                The node ran short of RAM and pushed it out, so a higher limit would not help.
                Furthest over their requests: ml/hog by 3GiB, ml/no-request by 1GiB.
              why: kubectl swaplens why ml/pushed
              runbook_url: docs/runbook.md#swaplensswapentitlementhigh
      - eval_time: 8m
        alertname: SwaplensThrashing
        exp_alerts:
          - exp_labels: { severity: warning, holds_gpu: "false", node: "n", namespace: ml, pod: victim, container: c }
            exp_annotations:
              summary: Container c of ml/victim is reading 2MiB/s back from swap.
              description: >-
                The memory it works on does not fit in its RAM, so it waits for the swap device.
                The node ran short of RAM and pushed it out, so a higher limit would not help.
                Furthest over their requests: ml/hog by 3GiB, ml/no-request by 1GiB.
              why: kubectl swaplens why ml/victim
              runbook_url: docs/runbook.md#swaplensthrashing
          - exp_labels: { severity: warning, holds_gpu: "false", node: "n", namespace: ml, pod: grew-since, container: c }
            exp_annotations:
              summary: Container c of ml/grew-since is reading 2MiB/s back from swap.
              description: >-
                The memory it works on does not fit in its RAM, so it waits for the swap device.
                No shortage on the node was seen, so it has outgrown its limit: raise that.
              why: kubectl swaplens why ml/grew-since
              runbook_url: docs/runbook.md#swaplensthrashing
