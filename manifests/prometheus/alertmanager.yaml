# An example: one notification for each workload, and a page mutes the warnings beneath it.
route:
  receiver: ticket
  # With `alertname`, a kill starts a group of its own and does not wait for a warning's turn.
  group_by: [alertname, cluster, namespace, workload_kind, workload]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity="critical"]
      receiver: pager
      group_wait: 5s
      group_interval: 1m
      repeat_interval: 4h

inhibit_rules:
  - source_matchers: [alertname="SwaplensOOMKill", level="container"]
    target_matchers: &led-to-it
      - alertname=~"Swaplens(SwapEntitlementHigh|(GPUPod|File)?Thrashing|MemoryNearLimit|OOMImminent)"
    equal: [cluster, namespace, pod, container]
  - source_matchers: [alertname="SwaplensOOMKill", level="pod"]
    target_matchers: *led-to-it
    equal: [cluster, namespace, pod]
  - source_matchers: [alertname="SwaplensPodEvicted"]
    target_matchers: *led-to-it
    equal: [cluster, node, namespace, pod]
  - source_matchers: [alertname="SwaplensGPUPodThrashing"]
    target_matchers: [alertname="SwaplensThrashing"]
    equal: [cluster, namespace, pod, container]
  - source_matchers: [alertname="SwaplensInferenceSlowed"]
    target_matchers: ['alertname=~"Swaplens((GPUPod|File)?Thrashing|MemoryNearLimit)"']
    equal: [cluster, namespace, pod]

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
    # A webhook gets every annotation. A chat shows only those that its text names. `why` is the
    # command that explains the alert, such as `kubectl swaplens why ml/vllm-0`.
    slack_configs:
      - api_url: http://127.0.0.1:5001/chat
        text: |-
          {{ range .Alerts.Firing }}{{ .Annotations.summary }} {{ .Annotations.description }}
          {{ with .Annotations.why }}`{{ . }}`{{ end }}
          {{ end }}
  - name: ticket
    webhook_configs:
      - url: http://127.0.0.1:5001/ticket
