{{- $server := include "swaplens.server" . }}
{{- $workload := "cluster, namespace, workload_kind, workload" }}
{{- $swap := .Values.alerts.thrashing }}
{{- $files := .Values.alerts.fileThrashing }}
{{- $thrashing := "pod:swaplens_inference_thrashing:group" }}
{{- $calm := "pod:swaplens_inference_calm_seconds:mean" }}
{{- $baseline := "pod:swaplens_inference_baseline_seconds:median" }}
{{- $progress := "pod:swaplens_inference_progress:rate" }}
{{- $token := "pod:swaplens_inference_token_seconds:mean" }}
{{- $compute := "pod:swaplens_inference_compute_seconds:mean" }}
{{- $busy := "(pod:swaplens_inference_requests_waiting:sum > 0 or pod:swaplens_inference_requests_running:sum > 0)" }}
{{- with .Values.alerts.inferenceSlowed }}
name: swaplens.inference-slowed
interval: 30s
rules:
  # Swap-in needs no stall here: latency is the proof of harm, and PSI can miss a hundredfold one.
  - record: pod:swaplens_thrashing:group
    expr: |-
      group by ({{ $server }}) (
        {{- include "swaplens.swapsIn" (list .window "" $swap.swapInMiBPerSecond) | nindent 8 }}
        or rate(swaplens_container_file_refault_bytes_total[{{ .window }}]) > {{ $files.refaultMiBPerSecond }} * 1024 * 1024
        {{- include "swaplens.unlessCalm" (list .window $files.stallRatio) | nindent 8 }}
      )

  # LeaderWorkerSet names a worker LEADER-N, and only the leader has the server's metrics.
  - record: {{ $thrashing }}
    expr: |-
      group by ({{ $server }}) (pod:swaplens_thrashing:group)
      or group by ({{ $server }}) (
        label_replace(
          label_replace(pod:swaplens_thrashing:group, "worker", "$1", "pod", "(.+)"),
          "pod", "$1", "pod", "(.+-[0-9]+)-[0-9]+"
        )
      )

  - record: {{ $calm }}
    expr: ({{ $token }} or {{ $compute }}) unless on ({{ $server }}) {{ $thrashing }}

  # In turn: held while the pod thrashes, so that harm never becomes the norm; its calm latency;
  # held while it idles; and for a pod that has never been calm, its workload's slowest.
  - record: {{ $baseline }}
    expr: |-
      last_over_time({{ $baseline }}[{{ .baseline }}]) and on ({{ $server }}) {{ $thrashing }}
      or quantile_over_time(0.5, {{ $calm }}[{{ .baseline }}])
      or last_over_time({{ $baseline }}[{{ .baseline }}]) and on ({{ $server }}) {{ $progress }}
      or max by ({{ $server }}) (
        group by ({{ $workload }}, pod) (swaplens_container_info{workload!=""} and on ({{ $server }}) {{ $progress }})
        * on ({{ $workload }}) group_left ()
        max by ({{ $workload }}) (
          swaplens_container_info * on ({{ $server }}) group_left () {{ $baseline }}
        )
      )

  # Some servers report latency only when a request ends, so the last one stands while they work.
  - record: pod:swaplens_inference_slowdown:ratio
    expr: |-
      (
        {{ $token }} or {{ $compute }}
        or (last_over_time({{ $token }}[{{ .baseline }}]) or last_over_time({{ $compute }}[{{ .baseline }}]))
        and {{ $busy }}
      ) / ({{ $baseline }} > 0)

  # The value is 0 for a server that has stopped. Such a server may not answer a scrape either,
  # which then times out; one that is starting refuses it at once.
  - alert: SwaplensInferenceSlowed
    expr: |-
      (
        (
          0 * (
            {{ $progress }} == 0 and {{ $busy }}
            or max by ({{ $server }}) (
              {{ include "swaplens.fromScraped" (list $ `up{pod!=""} == 0 and scrape_duration_seconds > 1`) }}
            ) unless {{ $progress }}
          )
          and on ({{ $server }}) (
            max_over_time({{ $progress }}[{{ .baseline }}]) > 0 or ALERTS{alertname="SwaplensInferenceSlowed"}
          )
          or pod:swaplens_inference_slowdown:ratio >= {{ .factor }} and {{ $progress }} offset {{ .startUp }}
        )
        and on ({{ $server }}) {{ $thrashing }}{ {{- include "swaplens.namespaces" $ -}} }
      )
      * on ({{ $server }}) group_left (node, workload_kind, workload)
      {{- include "swaplens.workloadOf" (list "SwaplensInferenceSlowed" $server $thrashing) | nindent 6 }}
    for: {{ .for }}
    keep_firing_for: 5m
    labels: { severity: {{ quote .severity }} }
    annotations:
      summary: >-
        The server in << $labels.namespace >>/<< $labels.pod >>
        << if $value >>is << printf "%.1f" $value >> times slower<< else >>has stopped answering<< end >>
        while it thrashes.
      description: >-
        It, or a worker of its group, keeps reading pages back from swap or from files. The two
        were seen together: more load may account for a part.
{{- end }}
