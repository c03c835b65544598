{{- $node := include "swaplens.node" . }}
name: swaplens.agent
interval: 30s
rules:
  {{- with .Values.alerts.sourceDown }}
  - alert: SwaplensSourceDown
    expr: max by ({{ $node }}, source) (swaplens_source_up) == 0
    for: {{ .for }}
    keep_firing_for: 2m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: swaplens on << $labels.node >> cannot read its << $labels.source >> source.
      description: Metrics and alerts that need it are missing. `swaplens doctor` gives the cause.
  {{- end }}

  {{- with .Values.alerts.sinkDown }}
  - alert: SwaplensSinkDown
    expr: max by ({{ $node }}, sink) (swaplens_sink_up) == 0
    for: {{ .for }}
    keep_firing_for: 2m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: swaplens on << $labels.node >> cannot write OOM kills to its << $labels.sink >> sink.
      description: Kills are still counted and still page. The agent's log gives the cause.
  {{- end }}

  {{- with .Values.alerts.agentDown }}
  - alert: SwaplensAgentDown
    expr: max by ({{ $node }}) (up{job="swaplens"}) == 0 or absent(up{job="swaplens"})
    for: {{ .for }}
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        << with $labels.node >>swaplens on << . >> does not answer.
        <<- else >>Prometheus scrapes no swaplens agent.<< end >>
      description: No OOM kill there can page until this is mended.
  {{- end }}

  {{- with .Values.alerts.agentMissing }}
  # A pod that cannot start has no address and so is no target. kube-state-metrics still lists it.
  # With no target at all, SwaplensAgentDown speaks for every node.
  - alert: SwaplensAgentMissing
    expr: |-
      (
        group by ({{ $node }}) (kube_pod_info{created_by_kind="DaemonSet", created_by_name=~"swaplens(-gpu)?"})
        unless on ({{ $node }}) up{job="swaplens"}
        or group by (cluster) (
          kube_daemonset_status_desired_number_scheduled{daemonset=~"swaplens(-gpu)?"}
          > kube_daemonset_status_current_number_scheduled
        )
      )
      and on (cluster) up{job="swaplens"}
    for: {{ .for }}
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: No swaplens agent has started on << or $labels.node "one or more nodes" >>.
      description: No OOM kill there can page until this is mended. Its pod's events give the cause.
  {{- end }}
