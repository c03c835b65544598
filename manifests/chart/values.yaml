image:
  # No public image exists: build the Dockerfile and push it to your registry.
  repository: localhost/swaplens
  tag: "" # The chart's appVersion.
  digest: "" # Takes the place of the tag.
  pullPolicy: IfNotPresent
  pullSecrets: []

# privileged: root, host PIDs and every source.
# unprivileged: non-root and no capabilities; no kernel log, pod log names or GPUs.
profile: privileged

# Adds an SCC, and reads the label that OpenShift's monitoring renames. auto asks the cluster.
openShift: auto

port: 10410
api:
  # Who may read incidents and process names under /api/. loopback admits `kubectl exec` and
  # port-forward; any admits whoever reaches the port. /metrics and the probes are always open.
  access: loopback
# Who may use `kubectl swaplens`: RBAC subjects such as { kind: Group, name: sre }.
operators: []
# Lets them forward a port to any pod of this namespace too, for `--prometheus auto`.
operatorsPrometheusNamespace: ""
# A Warning Event on the pod for each incident.
events: true
# Where the privileged profile keeps incidents on the node.
stateDir: /var/lib/swaplens
# The kubelet's podLogsDir. It gives names, and an ended container's log is searched for a CUDA error.
podLogsDir: /var/log/pods

resources:
  # Holds the agent, its NVML child and one `kubectl exec` command. Keep it under the limit.
  # Without a critical priority class, or before Kubernetes 1.34, the limit is requested instead, so
  # that the agent gets no swap.
  memoryRequest: 128Mi
  # Leaves room for a full store, a larger NVML and more than 110 pods.
  memoryLimit: 256Mi
  # If set, it takes the place of both.
  memory: ""
  # A request only: a throttled agent would report late.
  cpu: 50m

# With this class the kubelet gives the agent no swap and an oom_score_adj of -997.
priorityClassName: system-node-critical
# GKE admits that class outside kube-system only in a namespace with a quota for it.
resourceQuota: true

tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
# Required node affinity. Virtual nodes have no cgroups to read.
nodeExpressions:
  - { key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate] }
  - { key: type, operator: NotIn, values: [virtual-kubelet] }
maxUnavailable: 10%
podLabels: {}
podAnnotations: {}
# More of the agent's flags, as SWAPLENS_<FLAG>: value.
env: {}

gpu:
  # How the agent gets the node's NVML: toolkit, operator, gke or none. auto asks the cluster.
  access: auto
  # The label of GPU nodes, as KEY or KEY=VALUE. They then get a DaemonSet of their own.
  # operator and gke bring their own label.
  nodeLabel: ""
  # For the pods with GPU access. operator brings `nvidia`.
  runtimeClassName: ""
  podAnnotations: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt. Setting it turns TLS on.
  secretName: ""
  # The name in the certificate, for Prometheus to verify.
  serverName: swaplens

networkPolicy:
  enabled: false
  # Who may reach the agent.
  from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
          - key: app.kubernetes.io/name
            operator: In
            values: [prometheus, prometheus-agent, collector]

# At most 30s: the alerts' shortest window is 90s.
scrapeInterval: 15s

prometheusOperator:
  # A PodMonitor and a PrometheusRule. auto: where the cluster has their CRDs.
  enabled: auto
  # Added to the labels that the cluster's Prometheus objects select on, which Helm looks up.
  labels: {}

gkeManagedPrometheus:
  # A ClusterPodMonitoring and ClusterRules. Off by default, as Google bills by the sample.
  enabled: false

dashboards:
  # ConfigMaps for Grafana's dashboard sidecar.
  enabled: true
  namespace: "" # The release's.
  labels:
    grafana_dashboard: "1"
  annotations: {}

alerts:
  # Where your copy of docs/runbook.md is published.
  runbookUrl: docs/runbook.md
  # Added to every alert.
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Regular expressions for the namespaces whose pods raise alerts.
  namespaces:
    match: .+
    ignore: ""

  oomKill:
    severity: critical
  podEvicted:
    severity: critical
  swapEntitlementHigh:
    severity: critical
    for: 5m
    ratio: 0.5
    minMiB: 16
  thrashing:
    severity: warning
    gpuSeverity: critical # Of SwaplensGPUPodThrashing.
    for: 5m
    swapInMiBPerSecond: 1
    stallRatio: 0.05
  fileThrashing:
    severity: warning
    for: 5m
    refaultMiBPerSecond: 1
    stallRatio: 0.05
  inferenceSlowed:
    severity: critical
    for: 3m
    factor: 1.25
    window: 2m # Of the present latency, and of the recorded rates. At least four scrapes.
    baseline: 1h # How far back the normal latency is taken from.
    startUp: 5m # How long a server must have been up to count as slow.
  memoryNearLimit:
    severity: warning
    for: 5m
    ratio: 0.9
    stallRatio: 0.01
    ratioWithoutPsi: 0.95
  oomImminent:
    severity: warning
    for: 3m
    headroomRatio: 0.1
    withinSeconds: 600
  nodeMemoryPressure:
    severity: warning
    for: 2m
    headroomRatio: 0.05 # Of the node's RAM, left above the kubelet's threshold.
  nodeSwapLow:
    severity: warning
    for: 5m
    freeRatio: 0.2
  nodeSwapIOHigh:
    severity: warning
    for: 5m
    busyRatio: 0.9
    swapInMiBPerSecond: 1
    ratedIops: 0 # Of the disk that holds the swap. 0: not known.
    iopsRatio: 0.8
  systemServiceSwapping:
    severity: warning
    for: 5m
    swapInKiBPerSecond: 4
    units: (.+/)?(kubelet|containerd|crio|docker|runtime|k3s.*|rke2-.+|k0s.+?)([.]service)?
  gpuHeadroomLow:
    severity: warning
    for: 5m
    freeRatio: 0.05
  sourceDown:
    severity: warning
    for: 5m
  sinkDown:
    severity: warning
    for: 15m
  agentMissing:
    severity: warning
    for: 10m
  agentDown:
    severity: warning
    for: 5m
