# The agent with its PodMonitor, alerts and dashboards. Needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - monitoring.yaml
patches:
  # The stack only picks up what carries the name of its own Helm release.
  - target:
      group: monitoring.coreos.com
    patch: |-
      - { op: replace, path: /metadata/labels/release, value: kube-prometheus-stack }
