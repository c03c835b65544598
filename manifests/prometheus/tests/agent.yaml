# Each node is named after its case.
rule_files: [../rules.yaml]
evaluation_interval: 30s

tests:
  - name: SwaplensSourceDown and SwaplensSinkDown
    interval: 30s
    input_series:
      - { series: 'swaplens_source_up{node="blind", source="gpu"}', values: 0x40 }
      - { series: 'swaplens_source_up{node="blind", source="cgroups"}', values: 1x40 }
      - { series: 'swaplens_source_up{node="blips", source="pods"}', values: 1x26 0x8 1x5 }
      - { series: 'swaplens_sink_up{node="disk-full", sink="store"}', values: 0x40 }
      - { series: 'swaplens_sink_up{node="blips", sink="events"}', values: 1x20 0x19 }
    alert_rule_test:
      - eval_time: 18m
        alertname: SwaplensSourceDown
        exp_alerts:
          - exp_labels: { severity: warning, node: blind, source: gpu }
            exp_annotations:
              summary: swaplens on blind cannot read its gpu source.
              description: Metrics and alerts that need it are missing. `swaplens doctor` gives the cause.
              runbook_url: docs/runbook.md#swaplenssourcedown
      - eval_time: 18m
        alertname: SwaplensSinkDown
        exp_alerts:
          - exp_labels: { severity: warning, node: disk-full, sink: store }
            exp_annotations:
              summary: swaplens on disk-full cannot write OOM kills to its store sink.
              description: Kills are still counted and still page. The agent's log gives the cause.
              runbook_url: docs/runbook.md#swaplenssinkdown

  - name: SwaplensAgentDown for one agent
    interval: 30s
    input_series:
      - { series: 'up{job="swaplens", node="down"}', values: 0x20 }
      - { series: 'up{job="swaplens", node="restarts"}', values: 1x14 0x5 }
      - { series: 'up{job="other", node="not-ours"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: SwaplensAgentDown
        exp_alerts:
          - exp_labels: { severity: warning, node: down }
            exp_annotations:
              summary: swaplens on down does not answer.
              description: No OOM kill there can page until this is mended.
              runbook_url: docs/runbook.md#swaplensagentdown

  - name: SwaplensAgentDown where none is scraped
    alert_rule_test:
      - eval_time: 5m
        alertname: SwaplensAgentDown
        exp_alerts:
          - exp_labels: { severity: warning, job: swaplens }
            exp_annotations:
              summary: Prometheus scrapes no swaplens agent.
              description: No OOM kill there can page until this is mended.
              runbook_url: docs/runbook.md#swaplensagentdown

  - name: SwaplensAgentMissing
    interval: 30s
    input_series:
      - { series: 'kube_pod_info{node="no-runtime", pod="swaplens-gpu-a", created_by_kind="DaemonSet", created_by_name="swaplens-gpu"}', values: 1x40 }
      - { series: 'kube_pod_info{node="pulls-slowly", pod="swaplens-b", created_by_kind="DaemonSet", created_by_name="swaplens"}', values: 1x40 }
      - { series: 'up{job="swaplens", node="pulls-slowly"}', values: _x20 1x20 }
      - { series: 'kube_pod_info{node="only-down", pod="swaplens-c", created_by_kind="DaemonSet", created_by_name="swaplens"}', values: 1x40 }
      - { series: 'up{job="swaplens", node="only-down"}', values: 0x40 }
      - { series: 'kube_pod_info{node="windows", pod="proxy-d", created_by_kind="DaemonSet", created_by_name="proxy"}', values: 1x40 }
    alert_rule_test:
      - eval_time: 20m
        alertname: SwaplensAgentMissing
        exp_alerts:
          - exp_labels: { severity: warning, node: no-runtime }
            exp_annotations:
              summary: No swaplens agent has started on no-runtime.
              description: No OOM kill there can page until this is mended. Its pod's events give the cause.
              runbook_url: docs/runbook.md#swaplensagentmissing

  - name: the cluster's kills are counted exactly, and an agent's replay of old ones is not
    interval: 30s
    input_series:
      - { series: 'swaplens_node_oom_kills_total{node="storm", boundary="container"}', values: 5x29 105x10 }
      - { series: 'swaplens_node_oom_kills_total{node="rebooted", boundary="container"}', values: 50x27 0x3 2x8 }
      - { series: 'swaplens_node_oom_kills_total{node="just-installed", boundary="container"}', values: _x30 7x10 }
      - { series: 'swaplens_node_oom_kills_total{node="removed", boundary="node"}', values: 1x25 4x2 stale }
    promql_expr_test:
      - eval_time: 20m
        expr: sum(boundary:swaplens_oom_kills:increase10m)
        exp_samples: [{ value: 105 }]

  - name: impaired agents are counted once each
    interval: 30s
    input_series:
      - { series: 'up{job="swaplens", node="down"}', values: 0x2 }
      - { series: 'up{job="swaplens", node="blind"}', values: 1x2 }
      - { series: 'swaplens_source_up{job="swaplens", node="blind", source="gpu"}', values: 0x2 }
      - { series: 'swaplens_source_up{job="swaplens", node="blind", source="pods"}', values: 0x2 }
      - { series: 'up{job="swaplens", node="well"}', values: 1x2 }
      - { series: 'swaplens_source_up{job="swaplens", node="well", source="pods"}', values: 1x2 }
    promql_expr_test:
      - eval_time: 1m
        expr: sum(cluster:swaplens_agents_impaired:count)
        exp_samples: [{ value: 2 }]

  - name: SwaplensAgentMissing fires where admission refuses a DaemonSet's pods
    interval: 30s
    input_series:
      - { series: 'up{job="swaplens", cluster="refused", node="cpu"}', values: 1x40 }
      - { series: 'kube_daemonset_status_desired_number_scheduled{cluster="refused", daemonset="swaplens-gpu"}', values: 4x40 }
      - { series: 'kube_daemonset_status_current_number_scheduled{cluster="refused", daemonset="swaplens-gpu"}', values: 0x40 }
      - { series: 'up{job="swaplens", cluster="whole", node="cpu"}', values: 1x40 }
      - { series: 'kube_daemonset_status_desired_number_scheduled{cluster="whole", daemonset="swaplens"}', values: 1x40 }
      - { series: 'kube_daemonset_status_current_number_scheduled{cluster="whole", daemonset="swaplens"}', values: 1x40 }
    promql_expr_test:
      - eval_time: 10m
        expr: group by (cluster) (ALERTS{alertname="SwaplensAgentMissing", alertstate="firing"})
        exp_samples: [{ labels: '{cluster="refused"}', value: 1 }]
