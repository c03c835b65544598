# For a Prometheus without the operator: merge this into prometheus.yml.
rule_files:
  - rules.yaml

scrape_configs:
  - job_name: swaplens # SwaplensAgentDown looks for this name.
    scrape_interval: 15s
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - { role: pod, label: app.kubernetes.io/name=swaplens }
    relabel_configs:
      - { source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep }
      - { source_labels: [__meta_kubernetes_pod_node_name], target_label: node }
      # A new agent pod then continues the old one's series.
      - { source_labels: [__meta_kubernetes_pod_node_name], target_label: instance }
