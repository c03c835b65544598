{{/*
The rule groups in rules/, as YAML. Those files write Prometheus's own templates between << and >>.
*/}}
{{- define "swaplens.ruleGroups" -}}
{{- include "swaplens.checks" . }}
{{- $alerts := .Values.alerts }}
{{- $groups := list }}
{{- $disabled := $alerts.disabled }}
{{- if has "SwaplensThrashing" $disabled }}{{ $disabled = append $disabled "SwaplensGPUPodThrashing" }}{{ end }}
{{- range $path, $_ := .Files.Glob "rules/*.yaml" }}
  {{- $text := include "swaplens.withNamespaceLabel" (list $ (tpl ($.Files.Get $path) $)) }}
  {{- $group := $text | replace "scraped_namespace" "namespace" | replace "<<" "{{" | replace ">>" "}}" | fromYaml }}
  {{- with $group.Error }}{{ fail (printf "%s: %s" $path .) }}{{ end }}
  {{- $rules := list }}
  {{- range $rule := $group.rules }}
    {{- with $rule.alert }}
      {{- $_ := set $rule.annotations "runbook_url" (printf "%s#%s" $alerts.runbookUrl (lower .)) }}
      {{- if contains "$labels.pod" $rule.annotations.summary }}
        {{- $pod := printf "{{ $labels.%s }}/{{ $labels.pod }}" (include "swaplens.namespaceLabel" $) }}
        {{- $_ := set $rule.annotations "why" (printf "kubectl swaplens why %s" $pod) }}
      {{- end }}
      {{- $_ := set $rule "labels" (mergeOverwrite (deepCopy $alerts.labels) $rule.labels) }}
    {{- end }}
    {{- if not (has $rule.alert $disabled) }}{{ $rules = append $rules $rule }}{{ end }}
  {{- end }}
  {{- if $rules }}{{ $groups = append $groups (set $group "rules" $rules) }}{{ end }}
{{- end }}
{{- toYaml (dict "groups" $groups) }}
{{- end }}

{{/*
What identifies each thing. `cluster` keeps clusters apart on a shared Thanos or Mimir, and does
nothing where there is no such label. Leaving out `instance` keeps an alert through an agent restart.
*/}}
{{- define "swaplens.node" }}cluster, node{{ end }}
{{- define "swaplens.pod" }}cluster, node, namespace, pod{{ end }}
{{- /* Few monitors give an inference server's series a node. */}}
{{- define "swaplens.server" }}cluster, namespace, pod{{ end }}
{{- define "swaplens.container" }}cluster, node, namespace, pod, container{{ end }}

{{- define "swaplens.namespaces" -}}
{{- with .Values.alerts.namespaces -}}
namespace=~{{ quote .match }}{{ with .ignore }}, namespace!~{{ quote . }}{{ end }}
{{- end }}
{{- end }}

{{/* Adds the workload to the expression before it. Takes the alert's name and a series of the pod. */}}
{{- define "swaplens.withWorkload" -}}
{{- $pod := include "swaplens.pod" . -}}
* on ({{ $pod }}) group_left (workload_kind, workload)
{{ include "swaplens.workloadOf" (list (first .) $pod (last .)) }}
{{- end }}

{{/*
1 for each pod, with its node and workload. Takes the alert's name, the identifying labels and a
series of the pod.

An alert whose labels change pages again, so an active alert keeps the workload it began with.
The series stands in where the pod has no info, so that the join never loses an alert.
*/}}
{{- define "swaplens.workloadOf" -}}
{{- $pod := index . 1 -}}
topk by ({{ $pod }}) (1, group by ({{ include "swaplens.pod" . }}, workload_kind, workload) (
  ALERTS{alertname={{ first . | quote }}}
  or on ({{ $pod }}) swaplens_container_info
  or on ({{ $pod }}) {{ last . }}
))
{{- end }}

{{/*
One value for each inference server. Takes the context, the aggregation and the expressions to try.
A pod that two monitors scrape, and ranks that each report the whole, count once.
*/}}
{{- define "swaplens.byServer" -}}
{{ index . 1 }} by ({{ include "swaplens.server" . }}) (max without (job, service, endpoint, tp_rank, pp_rank) (
  {{ include "swaplens.fromScraped" (list (first .) (join "\n  or " (last .))) }}
))
{{- end }}

{{/*
Gives series of another exporter the label in which the agent's have their namespace. Takes the
context and the expression. `scraped_namespace` stands for the label that is never renamed.
*/}}
{{- define "swaplens.fromScraped" -}}
{{- if eq (include "swaplens.namespaceLabel" (first .)) "namespace" }}{{ last . }}
{{- else }}label_replace({{ last . }}, "namespace", "$1", "scraped_namespace", "(.+)")
{{- end }}
{{- end }}

{{/*
Drops the containers that wait little, for both memory and I/O: a wait for swap or for a file often
shows only as I/O. Takes the window and the share of time. Without PSI it drops none.
*/}}
{{- define "swaplens.unlessCalm" -}}
{{- $container := include "swaplens.container" . -}}
unless on ({{ $container }}) max by ({{ $container }}) (
  rate(swaplens_container_memory_stall_seconds_total{kind="some"}[{{ first . }}])
  or rate(swaplens_container_io_stall_seconds_total[{{ first . }}])
) <= {{ last . }}
{{- end }}

{{/*
The time of the last kill, with its verdict, while it is news. Takes the identifying labels and
the series. It outlasts the series, so a scrape gap does not end the alert and start another.
*/}}
{{- define "swaplens.recentKill" -}}
topk by ({{ first . }}) (1, max by ({{ first . }}, boundary, swap) (
  {{ last . }}
  or on ({{ first . }}) last_over_time({{ last . }}[10m])
))
{{ include "swaplens.whileNews" (last .) }}
{{- end }}

{{/*
Keeps the times, of the expression before it, that Prometheus cannot have known 10 min ago. Takes
their series. On a node that it did not watch by then, those are the times of the last 10 min.
*/}}
{{- define "swaplens.whileNews" -}}
{{- $node := include "swaplens.node" . -}}
> on ({{ $node }}) group_left () (
  node:swaplens_news_since_timestamp_seconds:max
  or on ({{ $node }}) (time() - 600) * group by ({{ $node }}) (last_over_time({{ . }}[10m]))
)
{{- end }}

{{/*
Drops a kill whose exact time also shows at a finer level of the node. Takes the identifying
labels, the level and then the finer levels.
*/}}
{{- define "swaplens.unlessFiner" -}}
{{- $node := include "swaplens.node" . -}}
unless on ({{ first . }}) (
  count_values by ({{ first . }}) ("at", last_over_time(swaplens_{{ index . 1 }}_last_oom_timestamp_seconds[10m]))
  and on ({{ $node }}, at) count_values by ({{ $node }}) ("at",
  {{- range $i, $level := slice . 2 }}
    {{ if $i }}or {{ end }}last_over_time(swaplens_{{ $level }}_last_oom_timestamp_seconds[10m])
  {{- end }}
  )
)
{{- end }}

{{/*
Says whether the node pushed an alert's container out of RAM, or it outgrew its own limit. The
levers differ. What an open incident says comes before how its swap got there.
*/}}
{{- define "swaplens.lever" -}}
<< $it := printf "cluster=%q,node=%q,namespace=%q,pod=%q,container=%q" $labels.cluster $labels.node $labels.namespace $labels.pod $labels.container ->>
<< if printf "swaplens_incident_open{%s,cause='node_pressure'} or swaplens_container_pushed_out{%s} unless on () swaplens_incident_open{%s,cause=~'.+_thrash'}" $it $it $it | query ->>
The node ran short of RAM and pushed it out, so a higher limit would not help.
{{- include "swaplens.overRequests" . }}
<<- else >>No shortage on the node was seen, so it has outgrown its limit: raise that.<< end >>
{{- end }}

{{/* A sentence on the three pods of the alert's node that are furthest over their requests. */}}
{{- define "swaplens.overRequests" -}}
<< $node := printf "cluster=%q,node=%q" $labels.cluster $labels.node ->>
<< with printf "sort_desc(topk(3, sum by (namespace, pod) (swaplens_container_memory_working_set_bytes{%s} - swaplens_container_memory_request_bytes{%s} or swaplens_container_memory_working_set_bytes{%s}) > 0))" $node $node $node | query >>
Furthest over their requests:<< range $n, $pod := . >><< if $n >>,<< end >>
<< $pod.Labels.namespace >>/<< $pod.Labels.pod >> by << $pod.Value | humanize1024 >>B<< end >>.
<<- else >> No pod is over its request.<< end >>
{{- end }}

{{/* The verdict of a kill, in words. */}}
{{- define "swaplens.verdict" -}}
Killed at << $value | humanizeTimestamp >>.
<< if eq $labels.boundary "container" >>The container reached its memory limit.
<<- else if eq $labels.boundary "pod" >>The pod reached the limit that its containers share.
<<- else if eq $labels.boundary "allocatable" >>The node's pods together reached their limit.
<<- else if eq $labels.boundary "unit" >>The service reached its memory limit.
<<- else if eq $labels.boundary "node" >>The node ran out of memory.
<<- else >>Which limit was reached is not known.<< end >>
<< if eq $labels.swap "none" >>It had no swap entitlement.
<<- else if eq $labels.swap "exhausted" >>Its swap entitlement was used up.
<<- else if eq $labels.swap "device_full" >>The node's swap was full.
<<- else if eq $labels.swap "unused" >>Swap was left, but the memory could not go there.
<<- else >>Why swap did not save it is not known.<< end >>
(boundary=<< $labels.boundary >>, swap=<< $labels.swap >>)
{{- end }}

{{/* Swap-in over some MiB/s. A kernel with no swap-out by cgroup counts too little swap-in on a node
that is short of memory, and only the agent's own rate makes up for that. */}}
{{- define "swaplens.swapsIn" -}}
{{- $window := index . 0 }}{{ $matchers := index . 1 }}{{ $mib := index . 2 -}}
(
  rate(swaplens_container_swap_in_bytes_total{{ $matchers }}[{{ $window }}]) > {{ $mib }} * 1024 * 1024
  or avg_over_time(swaplens_container_thrash_bytes_per_second{{ $matchers }}[{{ $window }}]) > {{ $mib }} * 1024 * 1024
  unless last_over_time(swaplens_container_swap_out_bytes_total[{{ $window }}])
)
{{- end }}
