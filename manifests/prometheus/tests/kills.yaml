# Time starts at 0, so a timestamp of 130 is a kill at 2m10s. Each pod is named after its case.
rule_files: [../rules.yaml]
evaluation_interval: 15s

tests:
  - name: a kill before the series' first scrape pages at once, for 10 min
    interval: 15s
    input_series:
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="vllm-0", container="server", boundary="container", swap="exhausted"}
        values: _x9 130x80
      - series: swaplens_container_info{node="n", namespace="ml", pod="vllm-0", container="server", workload_kind="StatefulSet", workload="vllm"}
        values: _x9 1x80
    alert_rule_test:
      - { eval_time: 2m, alertname: SwaplensOOMKill }
      - eval_time: 2m15s
        alertname: SwaplensOOMKill
        exp_alerts: &paged
          - exp_labels: { severity: critical, level: container, node: "n", namespace: ml, pod: vllm-0, container: server, workload_kind: StatefulSet, workload: vllm }
            exp_annotations:
              summary: Container server of ml/vllm-0 was OOM-killed on n.
              description: >-
                Killed at 1970-01-01 00:02:10 +0000 UTC. The container reached its memory limit.
                Its swap entitlement was used up. (boundary=container, swap=exhausted)
              why: kubectl swaplens why ml/vllm-0
              runbook_url: docs/runbook.md#swaplensoomkill
      - { eval_time: 12m, alertname: SwaplensOOMKill, exp_alerts: *paged }
      - { eval_time: 12m15s, alertname: SwaplensOOMKill }

  - name: old kills do not page at install or after a gap
    interval: 15s
    input_series:
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="old", container="c"}
        values: _x60 10x10 stale _x10 10x30
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="other"}
        values: _x60 20x50
      - series: swaplens_unit_last_oom_timestamp_seconds{node="n", unit="cron.service"}
        values: _x60 30x50
      - series: swaplens_node_last_oom_timestamp_seconds{node="n"}
        values: _x60 40x50
    promql_expr_test:
      - { eval_time: 28m, expr: 'count_over_time(ALERTS{alertname="SwaplensOOMKill"}[1h])' }

  - name: a kill that is first scraped late pages for 10 min, and one that has paged does not again
    interval: 15s
    input_series:
      # Nothing is scraped from 15m to 45m. The agent's clock stands at 900 s, then at 2700 s.
      - series: swaplens_source_last_success_timestamp_seconds{node="n", source="cgroups"}
        values: 0+15x60 stale _x118 2700+15x80
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="in-the-gap", container="c"}
        values: _x180 1000x80
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="just-missed", container="c"}
        values: _x180 899.5x80
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="only-the-pod"}
        values: _x180 1100x80
      - series: swaplens_unit_last_oom_timestamp_seconds{node="n", unit="cron.service"}
        values: _x180 1200x80
      - series: swaplens_node_last_oom_timestamp_seconds{node="n"}
        values: _x180 1300x80
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="paged-before", container="c"}
        values: _x56 830x4 stale _x118 830x80
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="before-the-install", container="c"}
        values: -3600x60 stale _x118 -3600x80
    promql_expr_test:
      - eval_time: 54m30s
        expr: count by (level, pod) (ALERTS{alertname="SwaplensOOMKill", alertstate="firing"})
        exp_samples:
          - { labels: '{level="container", pod="in-the-gap"}', value: 1 }
          - { labels: '{level="container", pod="just-missed"}', value: 1 }
          - { labels: '{level="pod", pod="only-the-pod"}', value: 1 }
          - { labels: '{level="unit"}', value: 1 }
          - { labels: '{level="node"}', value: 1 }
      - { eval_time: 55m, expr: 'ALERTS{alertname="SwaplensOOMKill"}' }
      - eval_time: 60m
        expr: sum by (pod) (changes(ALERTS_FOR_STATE{pod=~".*before.*"}[2h]) + 1)
        exp_samples: [{ labels: '{pod="paged-before"}', value: 1 }]

  - name: one kill pages once, whatever happens to its series
    interval: 15s
    input_series:
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="scrape-gap", container="c"}
        values: _x4 50x3 stale _x24 50x50

      - series: swaplens_container_last_oom_timestamp_seconds{node="n", instance="old", namespace="ml", pod="agent-restart", container="c"}
        values: _x4 50x8 stale
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", instance="new", namespace="ml", pod="agent-restart", container="c"}
        values: _x11 50x70

      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="refined", container="c", boundary="unknown", swap="unknown"}
        values: _x4 50 stale
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="refined", container="c", boundary="node", swap="device_full"}
        values: _x5 48x70

      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="late-workload", container="c"}
        values: _x4 50x70
      - series: swaplens_container_info{node="n", namespace="ml", pod="late-workload", container="c"}
        values: 1x10 stale
      - series: swaplens_container_info{node="n", namespace="ml", pod="late-workload", container="c", workload_kind="Job", workload="w"}
        values: _x11 1x70

      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="replaced", container="c"}
        values: _x4 50 stale
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="replaced"}
        values: _x5 50x70

      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="replaced-and-killed-again", container="c"}
        values: _x4 50 stale _x5 160x60
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="replaced-and-killed-again"}
        values: _x5 50x70

      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="placed-from-pod"}
        values: _x4 52 stale
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="placed-from-pod", container="c"}
        values: _x5 50x70

      - series: swaplens_node_last_oom_timestamp_seconds{node="m"}
        values: _x4 52 stale
      - series: swaplens_container_last_oom_timestamp_seconds{node="m", namespace="ml", pod="placed-from-node", container="c"}
        values: _x5 50x70

      - series: swaplens_container_last_oom_timestamp_seconds{node="o", namespace="ml", pod="at-every-level", container="c"}
        values: _x4 50x70
      - series: swaplens_pod_last_oom_timestamp_seconds{node="o", namespace="ml", pod="at-every-level"}
        values: _x4 50x70
      - series: swaplens_unit_last_oom_timestamp_seconds{node="o", unit="containerd.service"}
        values: _x4 50x70
      - series: swaplens_node_last_oom_timestamp_seconds{node="o"}
        values: _x4 50x70
    promql_expr_test:
      # An alert is one label set that fires without a break.
      - eval_time: 18m
        expr: &pages >-
          sum by (level, pod) (
            changes(ALERTS_FOR_STATE{alertname="SwaplensOOMKill"}[1h]) + 1
            and ignoring (alertstate)
            count_over_time(ALERTS{alertname="SwaplensOOMKill", alertstate="firing"}[1h])
          )
        exp_samples:
          - { labels: '{level="container", pod="scrape-gap"}', value: 1 }
          - { labels: '{level="container", pod="agent-restart"}', value: 1 }
          - { labels: '{level="container", pod="refined"}', value: 1 }
          - { labels: '{level="container", pod="late-workload"}', value: 1 }
          - { labels: '{level="container", pod="replaced"}', value: 1 }
          - { labels: '{level="container", pod="replaced-and-killed-again"}', value: 1 }
          - { labels: '{level="container", pod="placed-from-pod"}', value: 1 }
          - { labels: '{level="container", pod="placed-from-node"}', value: 1 }
          - { labels: '{level="container", pod="at-every-level"}', value: 1 }
      - eval_time: 10m
        expr: count(ALERTS{alertname="SwaplensOOMKill", alertstate="firing"})
        exp_samples: [{ value: 9 }]

  - name: kills that no container shows page at their own level, through a scrape gap
    interval: 15s
    input_series:
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="sandbox", boundary="pod", swap="none"}
        values: _x4 50x6 stale _x8 50x60
      - series: swaplens_unit_last_oom_timestamp_seconds{node="n", unit="cron.service", boundary="unit", swap="unused"}
        values: _x4 51x6 stale _x8 51x60
      - series: swaplens_node_last_oom_timestamp_seconds{node="n", boundary="node", swap="device_full"}
        values: _x4 52x6 stale _x8 52x60
    alert_rule_test:
      - eval_time: 1m45s
        alertname: SwaplensOOMKill
        exp_alerts:
          - exp_labels: { severity: critical, level: pod, node: "n", namespace: ml, pod: sandbox }
            exp_annotations:
              summary: A process of ml/sandbox was OOM-killed on n.
              description: >-
                Killed at 1970-01-01 00:00:50 +0000 UTC. The pod reached the limit that its
                containers share. It had no swap entitlement. (boundary=pod, swap=none)
              why: kubectl swaplens why ml/sandbox
              runbook_url: docs/runbook.md#swaplensoomkill
          - exp_labels: { severity: critical, level: unit, node: "n", unit: cron.service }
            exp_annotations:
              summary: A process of cron.service was OOM-killed on n.
              description: >-
                Killed at 1970-01-01 00:00:51 +0000 UTC. The service reached its memory limit.
                Swap was left, but the memory could not go there. (boundary=unit, swap=unused)
              runbook_url: docs/runbook.md#swaplensoomkill
          - exp_labels: { severity: critical, level: node, node: "n" }
            exp_annotations:
              summary: A process of no known pod or service was OOM-killed on n.
              description: >-
                Killed at 1970-01-01 00:00:52 +0000 UTC. The node ran out of memory.
                The node's swap was full. (boundary=node, swap=device_full)
              runbook_url: docs/runbook.md#swaplensoomkill
      - { eval_time: 11m, alertname: SwaplensOOMKill }
    promql_expr_test:
      - eval_time: 18m
        expr: *pages
        exp_samples:
          - { labels: '{level="pod", pod="sandbox"}', value: 1 }
          - { labels: '{level="unit"}', value: 1 }
          - { labels: '{level="node"}', value: 1 }

  - name: another kill pages again
    interval: 15s
    input_series:
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="twice", container="c"}
        values: _x4 50x55 890x20
      - series: swaplens_container_last_oom_timestamp_seconds{node="n", namespace="ml", pod="then-unplaced", container="c"}
        values: _x4 50x70
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="then-unplaced"}
        values: _x8 110x70
      - series: swaplens_pod_last_oom_timestamp_seconds{node="n", namespace="ml", pod="every-scrape"}
        values: 0+15x75
    promql_expr_test:
      - eval_time: 18m
        expr: *pages
        exp_samples:
          - { labels: '{level="container", pod="twice"}', value: 2 }
          - { labels: '{level="container", pod="then-unplaced"}', value: 1 }
          - { labels: '{level="pod", pod="then-unplaced"}', value: 1 }
          - { labels: '{level="pod", pod="every-scrape"}', value: 1 }

  - name: clusters that share a store page apart
    interval: 15s
    input_series:
      - series: swaplens_container_last_oom_timestamp_seconds{cluster="a", node="n", namespace="ml", pod="p", container="c"}
        values: _x4 50x4
      - series: swaplens_pod_last_oom_timestamp_seconds{cluster="b", node="n", namespace="ml", pod="p"}
        values: _x4 50x4
    promql_expr_test:
      - eval_time: 2m
        expr: count by (cluster) (ALERTS{alertname="SwaplensOOMKill", alertstate="firing"})
        exp_samples:
          - { labels: '{cluster="a"}', value: 1 }
          - { labels: '{cluster="b"}', value: 1 }

  - name: an eviction pages once, for 10 min, and an old one does not
    interval: 15s
    input_series:
      - series: swaplens_pod_last_eviction_timestamp_seconds{node="n", namespace="ml", pod="evicted"}
        values: _x9 130x4 stale _x8 130x60
      - series: swaplens_container_info{node="n", namespace="ml", pod="evicted", container="c", workload_kind="Job", workload="w"}
        values: 1x13 stale
      - series: swaplens_pod_last_eviction_timestamp_seconds{node="n", namespace="ml", pod="old"}
        values: -3600x70
    alert_rule_test:
      - eval_time: 2m15s
        alertname: SwaplensPodEvicted
        exp_alerts: &evicted
          - exp_labels: { severity: critical, node: "n", namespace: ml, pod: evicted, workload_kind: Job, workload: w }
            exp_annotations:
              summary: The kubelet on n evicted ml/evicted for memory.
              description: >-
                Evicted at 1970-01-01 00:02:10 +0000 UTC. The node ran short of RAM, and a higher
                limit would not have saved it.
              why: kubectl swaplens why ml/evicted
              runbook_url: docs/runbook.md#swaplenspodevicted
      - { eval_time: 5m, alertname: SwaplensPodEvicted, exp_alerts: *evicted }
      - { eval_time: 12m, alertname: SwaplensPodEvicted, exp_alerts: *evicted }
      - { eval_time: 12m15s, alertname: SwaplensPodEvicted }
