{{- $node := include "swaplens.node" . }}
{{- $pod := include "swaplens.pod" . }}
{{- $container := include "swaplens.container" . }}
{{- $unit := printf "%s, unit" $node }}
{{- $namespaces := include "swaplens.namespaces" . }}
{{- $containerKill := printf "swaplens_container_last_oom_timestamp_seconds{%s}" $namespaces }}
{{- $podKill := printf "swaplens_pod_last_oom_timestamp_seconds{%s}" $namespaces }}
{{- $severity := quote .Values.alerts.oomKill.severity }}
# Empty `boundary` and `swap` labels take the verdict out of an alert's identity, so a refined
# verdict changes the text and does not page again.
# A kill may show on the pod or the node for one scrape before the agent learns its container;
# `for` waits that out.
name: swaplens.kills
interval: 15s
rules:
  # The node's own time at the last scrape that is 10 min old. A later kill is news, however long
  # the agent or Prometheus was away. The 5 s cover a kill that this scrape just missed.
  - record: node:swaplens_news_since_timestamp_seconds:max
    expr: |-
      max by ({{ $node }}) (
        last_over_time(swaplens_source_last_success_timestamp_seconds{source=~"cgroups|node"}[1d] offset 10m)
      ) - 5

  - alert: SwaplensOOMKill
    expr: |-
      (
        {{- include "swaplens.recentKill" (list $container $containerKill) | nindent 8 }}
      )
      {{- include "swaplens.withWorkload" (list "SwaplensOOMKill" $containerKill) | nindent 6 }}
    labels: { severity: {{ $severity }}, level: container, boundary: "", swap: "" }
    annotations:
      summary: >-
        Container << $labels.container >> of << $labels.namespace >>/<< $labels.pod >>
        was OOM-killed on << $labels.node >>.
      description: >-
        {{- include "swaplens.verdict" . | nindent 8 }}

  # The kill of a pod that is replaced under its name moves from the container to the pod, and the
  # new container may be killed in turn. So only a kill later than all the containers' is news.
  - alert: SwaplensOOMKill
    expr: |-
      (
        {{- include "swaplens.recentKill" (list $pod $podKill) | nindent 8 }}
        unless on ({{ $pod }})
          max by ({{ $pod }}) (last_over_time({{ $podKill }}[10m]))
          <= max by ({{ $pod }}) (max_over_time({{ $containerKill }}[15m])) + 3
      )
      {{- include "swaplens.withWorkload" (list "SwaplensOOMKill" $podKill) | nindent 6 }}
    for: 45s
    labels: { severity: {{ $severity }}, level: pod, boundary: "", swap: "" }
    annotations:
      summary: >-
        A process of << $labels.namespace >>/<< $labels.pod >> was OOM-killed on << $labels.node >>.
      description: >-
        {{- include "swaplens.verdict" . | nindent 8 }}

  - alert: SwaplensOOMKill
    expr: |-
      {{- include "swaplens.recentKill" (list $unit "swaplens_unit_last_oom_timestamp_seconds") | nindent 6 }}
      {{- include "swaplens.unlessFiner" (list $unit "unit" "container" "pod") | nindent 6 }}
    labels: { severity: {{ $severity }}, level: unit, boundary: "", swap: "" }
    annotations:
      summary: A process of << $labels.unit >> was OOM-killed on << $labels.node >>.
      description: >-
        {{- include "swaplens.verdict" . | nindent 8 }}

  # A series that went before the alert fired was a kill that the agent has since placed.
  - alert: SwaplensOOMKill
    expr: |-
      {{- include "swaplens.recentKill" (list $node "swaplens_node_last_oom_timestamp_seconds") | nindent 6 }}
      and on ({{ $node }}) (
        swaplens_node_last_oom_timestamp_seconds
        {{- include "swaplens.whileNews" "swaplens_node_last_oom_timestamp_seconds" | nindent 8 }}
        or ALERTS{alertname="SwaplensOOMKill", level="node", alertstate="firing"}
      )
      {{- include "swaplens.unlessFiner" (list $node "node" "container" "pod" "unit") | nindent 6 }}
    for: 45s
    labels: { severity: {{ $severity }}, level: node, boundary: "", swap: "" }
    annotations:
      summary: A process of no known pod or service was OOM-killed on << $labels.node >>.
      description: >-
        {{- include "swaplens.verdict" . | nindent 8 }}

  {{- $evicted := printf "swaplens_pod_last_eviction_timestamp_seconds{%s}" $namespaces }}
  - alert: SwaplensPodEvicted
    expr: |-
      (
        max by ({{ $pod }}) (last_over_time({{ $evicted }}[10m]))
        {{- include "swaplens.whileNews" $evicted | nindent 8 }}
      )
      {{- include "swaplens.withWorkload" (list "SwaplensPodEvicted" $evicted) | nindent 6 }}
    labels: { severity: {{ quote .Values.alerts.podEvicted.severity }} }
    annotations:
      summary: The kubelet on << $labels.node >> evicted << $labels.namespace >>/<< $labels.pod >> for memory.
      description: >-
        Evicted at << $value | humanizeTimestamp >>. The node ran short of RAM, and a higher limit
        would not have saved it.
