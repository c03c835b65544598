# Each node or GPU is named after its case.
rule_files: [../rules.yaml]
evaluation_interval: 30s

tests:
  - name: SwaplensNodeSwapLow
    interval: 30s
    input_series:
      - { series: 'swaplens_node_swap_free_bytes{node="low"}', values: 15x20 }
      - { series: 'swaplens_node_swap_total_bytes{node="low"}', values: 100x20 }
      - { series: 'swaplens_node_swap_free_bytes{node="enough"}', values: 21x20 }
      - { series: 'swaplens_node_swap_total_bytes{node="enough"}', values: 100x20 }
      - { series: 'swaplens_node_swap_free_bytes{node="no-swap"}', values: 0x20 }
      - { series: 'swaplens_node_swap_total_bytes{node="no-swap"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SwaplensNodeSwapLow
        exp_alerts:
          - exp_labels: { severity: warning, node: low }
            exp_annotations:
              summary: Only 15% of the swap on low is free.
              description: >-
                An entitlement is a cap and no reservation. Once the swap is full, containers are
                killed at their memory limit with entitlement to spare.
              runbook_url: docs/runbook.md#swaplensnodeswaplow

  - name: SwaplensNodeSwapIOHigh
    interval: 30s
    input_series:
      - { series: 'swaplens_node_swap_device_busy_seconds_total{node="saturated", device="/swap"}', values: 0+28.5x20 }
      - { series: 'swaplens_node_swap_in_bytes_total{node="saturated"}', values: 0+1e9x20 }
      - { series: 'swaplens_node_swap_device_busy_seconds_total{node="pulls-images", device="/swap"}', values: 0+30x20 }
      - { series: 'swaplens_node_swap_in_bytes_total{node="pulls-images"}', values: 7x20 }
      - { series: 'swaplens_node_swap_device_busy_seconds_total{node="keeps-up", device="/swap"}', values: 0+15x20 }
      - { series: 'swaplens_node_swap_in_bytes_total{node="keeps-up"}', values: 0+1e9x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SwaplensNodeSwapIOHigh
        exp_alerts:
          - exp_labels: { severity: warning, node: saturated, device: /swap }
            exp_annotations:
              summary: The disk under /swap on saturated is 95% busy.
              description: Every container that reads from swap on this node waits in its queue.
              runbook_url: docs/runbook.md#swaplensnodeswapiohigh

  - name: SwaplensSystemServiceSwapping
    interval: 30s
    input_series:
      - { series: 'swaplens_unit_swap_in_bytes_total{node="reads", unit="kubelet.service"}', values: 0+307200x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{node="once", unit="kubelet.service"}', values: 0x4 1e8x16 }
      - { series: 'swaplens_unit_swap_in_bytes_total{node="unimportant", unit="cron.service"}', values: 0+307200x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SwaplensSystemServiceSwapping
        exp_alerts:
          - exp_labels: { severity: warning, node: reads, unit: kubelet.service }
            exp_annotations:
              summary: kubelet.service on reads is reading 10kiB/s back from swap.
              description: A kubelet or runtime that waits for swap can miss heartbeats and fail probes.
              runbook_url: docs/runbook.md#swaplenssystemserviceswapping

  - name: SwaplensSystemServiceSwapping knows each distribution's names
    interval: 30s
    input_series:
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="containerd.service"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="crio.service"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="k3s.service"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="k3s-agent.service"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="k0sworker.service"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="rke2-agent.service"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="podruntime/kubelet"}', values: 0+1e6x20 }
      - { series: 'swaplens_unit_swap_in_bytes_total{unit="podruntime/runtime"}', values: 0+1e6x20 }
    promql_expr_test:
      - eval_time: 10m
        expr: count(ALERTS{alertname="SwaplensSystemServiceSwapping", alertstate="firing"})
        exp_samples: [{ value: 8 }]

  - name: SwaplensGPUHeadroomLow
    interval: 30s
    input_series:
      - { series: 'swaplens_gpu_memory_total_bytes{node="n", gpu_uuid="shared"}', values: 100x20 }
      - { series: 'swaplens_gpu_memory_used_bytes{node="n", gpu_uuid="shared"}', values: 94x20 }
      - { series: 'swaplens_gpu_memory_reserved_bytes{node="n", gpu_uuid="shared"}', values: 2x20 }
      - { series: 'swaplens_container_gpu_memory_bytes{node="n", gpu_uuid="shared", namespace="ml", pod="a"}', values: 60x20 }
      - { series: 'swaplens_container_gpu_memory_bytes{node="n", gpu_uuid="shared", namespace="ml", pod="b"}', values: 34x20 }
      - { series: 'swaplens_gpu_memory_total_bytes{node="n", gpu_uuid="one-pod"}', values: 100x20 }
      - { series: 'swaplens_gpu_memory_used_bytes{node="n", gpu_uuid="one-pod"}', values: 99x20 }
      - { series: 'swaplens_container_gpu_memory_bytes{node="n", gpu_uuid="one-pod", namespace="ml", pod="vllm", container="a"}', values: 90x20 }
      - { series: 'swaplens_container_gpu_memory_bytes{node="n", gpu_uuid="one-pod", namespace="ml", pod="vllm", container="b"}', values: 9x20 }
      - { series: 'swaplens_gpu_memory_total_bytes{node="n", gpu_uuid="roomy"}', values: 100x20 }
      - { series: 'swaplens_gpu_memory_used_bytes{node="n", gpu_uuid="roomy"}', values: 94x20 }
      - { series: 'swaplens_container_gpu_memory_bytes{node="n", gpu_uuid="roomy", namespace="ml", pod="c"}', values: 60x20 }
      - { series: 'swaplens_container_gpu_memory_bytes{node="n", gpu_uuid="roomy", namespace="ml", pod="d"}', values: 34x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SwaplensGPUHeadroomLow
        exp_alerts:
          - exp_labels: { severity: warning, node: "n", gpu_uuid: shared }
            exp_annotations:
              summary: Shared GPU shared on n has 4% of its VRAM free.
              description: The next allocation by any of its pods may fail. ml/a holds 60B. ml/b holds 34B.
              runbook_url: docs/runbook.md#swaplensgpuheadroomlow

  - name: SwaplensNodeMemoryPressure fires near eviction or on lost pages, and names who is over
    interval: 30s
    input_series:
      - { series: 'swaplens_node_memory_total_bytes{node="near"}', values: 21474836480x20 }
      - { series: 'swaplens_node_eviction_headroom_bytes{node="near"}', values: 536870912x20 }
      - { series: 'swaplens_node_memory_total_bytes{node="past"}', values: 21474836480x20 }
      - { series: 'swaplens_node_eviction_headroom_bytes{node="past"}', values: -1000x20 }
      - { series: 'swaplens_node_memory_total_bytes{node="roomy"}', values: 21474836480x20 }
      - { series: 'swaplens_node_eviction_headroom_bytes{node="roomy"}', values: 1073741825x20 }
      - { series: 'swaplens_node_memory_total_bytes{node="brief"}', values: 21474836480x20 }
      - { series: 'swaplens_node_eviction_headroom_bytes{node="brief"}', values: 1000x2 2147483648x17 }
      - { series: 'swaplens_container_memory_working_set_bytes{node="near", namespace="ml", pod="hog", container="c"}', values: 4294967296x20 }
      - { series: 'swaplens_container_memory_request_bytes{node="near", namespace="ml", pod="hog", container="c"}', values: 1073741824x20 }
      - { series: 'swaplens_container_memory_working_set_bytes{node="near", namespace="ml", pod="no-request", container="c"}', values: 1073741824x20 }
      - { series: 'swaplens_container_memory_working_set_bytes{node="near", namespace="ml", pod="modest", container="c"}', values: 5368709120x20 }
      - { series: 'swaplens_container_memory_request_bytes{node="near", namespace="ml", pod="modest", container="c"}', values: 6442450944x20 }
      - { series: 'swaplens_incident_open{node="no-threshold", namespace="ml", pod="victim", container="c", cause="node_pressure"}', values: 1x20 }
      - { series: 'swaplens_incident_open{node="roomy", namespace="ml", pod="own-limit", container="c", cause="swap_thrash"}', values: 1x20 }
    alert_rule_test:
      - { eval_time: 1m30s, alertname: SwaplensNodeMemoryPressure }
      - eval_time: 2m
        alertname: SwaplensNodeMemoryPressure
        exp_alerts:
          - exp_labels: { severity: warning, node: near }
            exp_annotations:
              summary: Node near is short of memory.
              why: kubectl swaplens top --node near
              description: >-
                The kubelet evicts once 512MiB more is used.
                Set requests to what pods really use, or move one.
                Furthest over their requests: ml/hog by 3GiB, ml/no-request by 1GiB.
              runbook_url: docs/runbook.md#swaplensnodememorypressure
          - exp_labels: { severity: warning, node: past }
            exp_annotations:
              summary: Node past is short of memory.
              why: kubectl swaplens top --node past
              description: >-
                It has passed the kubelet's threshold for evictions.
                Set requests to what pods really use, or move one.
                No pod is over its request.
              runbook_url: docs/runbook.md#swaplensnodememorypressure
          - exp_labels: { severity: warning, node: no-threshold }
            exp_annotations:
              summary: Node no-threshold is short of memory.
              why: kubectl swaplens top --node no-threshold
              description: >-
                Containers that lose pages while under their limits: 1.
                Set requests to what pods really use, or move one.
                No pod is over its request.
              runbook_url: docs/runbook.md#swaplensnodememorypressure
