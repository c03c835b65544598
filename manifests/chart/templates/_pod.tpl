{{/*
The agent's pod. Takes the context and one DaemonSet's `gpu` (its access, or empty for the nodes
that have none) and `nodes` (its affinity).
*/}}
{{- define "swaplens.podSpec" -}}
{{- $root := first . }}
{{- $values := $root.Values }}
{{- $set := last . }}
{{- $privileged := eq $values.profile "privileged" }}
{{- $scheme := $values.tls.secretName | empty | ternary "HTTP" "HTTPS" }}

{{- $host := list
  (dict "name" "sys" "path" "/sys" "type" "Directory")
  (dict "name" "cgroup" "path" "/sys/fs/cgroup" "type" "Directory")
  (dict "name" "proc" "path" "/proc" "type" "Directory") }}
{{- if $privileged }}
  {{- $host = concat $host (list
    (dict "name" "kmsg" "path" "/dev/kmsg" "type" "CharDevice")
    (dict "name" "pod-logs" "path" $values.podLogsDir "at" "/var/log/pods" "type" "DirectoryOrCreate")
    (dict "name" "container-logs" "path" "/var/log/containers" "type" "DirectoryOrCreate")) }}
{{- end }}

{{- /* Settings go in the environment, where commands run with `kubectl exec` see them too. */}}
{{- $env := dict
  "SWAPLENS_LISTEN" (printf ":%v" $values.port)
  "SWAPLENS_URL" (printf "%s://127.0.0.1:%v" (lower $scheme) $values.port)
  "SWAPLENS_API_ACCESS" $values.api.access
  "SWAPLENS_HOST_ROOT" "/host"
  "SWAPLENS_STATE_DIR" "/var/lib/swaplens"
  "SWAPLENS_KERNEL_LOG" $privileged
  "SWAPLENS_POD_LOGS" $privileged
  "SWAPLENS_GPU" (ne $set.gpu "none")
  "SWAPLENS_EVENTS" $values.events }}
{{- if $values.tls.secretName }}
  {{- /* The certificate does not name the loopback address that those commands call. */}}
  {{- $_ := merge $env (dict
    "SWAPLENS_TLS_CERT" "/etc/swaplens/tls/tls.crt"
    "SWAPLENS_TLS_KEY" "/etc/swaplens/tls/tls.key"
    "SWAPLENS_INSECURE" true) }}
{{- end }}
{{- $runtimeClass := "" }}
{{- if has $set.gpu (list "toolkit" "operator") }}
  {{- $_ := merge $env (dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "utility") }}
  {{- $runtimeClass = $values.gpu.runtimeClassName | default (eq $set.gpu "operator" | ternary "nvidia" "") }}
{{- else if eq $set.gpu "gke" }}
  {{- $_ := set $env "LD_LIBRARY_PATH" "/usr/local/nvidia/lib64" }}
{{- end }}
{{- range $name, $value := $values.env }}{{ $_ := set $env $name $value }}{{ end -}}

serviceAccountName: swaplens
# A Service named swaplens would otherwise add SWAPLENS_* variables.
enableServiceLinks: false
hostPID: {{ $privileged }}
terminationGracePeriodSeconds: 10
{{- with $values.priorityClassName }}
priorityClassName: {{ . }}
{{- end }}
{{- with $runtimeClass }}
runtimeClassName: {{ . }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with concat $values.nodeExpressions $set.nodes }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: {{- toYaml . | nindent 12 }}
{{- end }}
containers:
  - name: swaplens
    image: {{ include "swaplens.image" $root | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    args: [serve]
    env:
      - name: SWAPLENS_NODE_NAME
        valueFrom: { fieldRef: { fieldPath: spec.nodeName } }
      {{- range $name, $value := $env }}
      - { name: {{ quote $name }}, value: {{ quote $value }} }
      {{- end }}
    ports:
      - { name: metrics, containerPort: {{ $values.port }} }
    {{- with $values.resources }}
    {{- $limit := .memory | default .memoryLimit }}
    {{- /*
    A request that equals the limit keeps it from swap. So does a critical class since kubelet 1.31,
    the oldest that a control plane of 1.34 may have.
    */}}
    {{- $isCritical := has $values.priorityClassName (list "system-node-critical" "system-cluster-critical") }}
    {{- $isSpared := and $isCritical (semverCompare ">=1.34.0-0" $root.Capabilities.KubeVersion.Version) }}
    {{- $request := $isSpared | ternary (.memory | default .memoryRequest) $limit }}
    resources:
      requests: { memory: {{ quote $request }}, cpu: {{ quote .cpu }} }
      limits: { memory: {{ quote $limit }} }
    {{- end }}
    # Patient: the agent matters most on a node that is slow for want of memory.
    startupProbe:
      httpGet: { path: /healthz, port: metrics, scheme: {{ $scheme }} }
      periodSeconds: 5
      timeoutSeconds: 5
      failureThreshold: 60
    livenessProbe:
      httpGet: { path: /healthz, port: metrics, scheme: {{ $scheme }} }
      periodSeconds: 30
      timeoutSeconds: 20
      failureThreshold: 6
    readinessProbe:
      httpGet: { path: /readyz, port: metrics, scheme: {{ $scheme }} }
      periodSeconds: 15
      timeoutSeconds: 10
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      readOnlyRootFilesystem: true
      {{- if $privileged }}
      # /dev/kmsg and the GPUs' device nodes open for nothing less.
      privileged: true
      runAsUser: 0
      runAsGroup: 0
      {{- else }}
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      allowPrivilegeEscalation: false
      capabilities: { drop: [ALL] }
      seccompProfile: { type: RuntimeDefault }
      {{- end }}
    volumeMounts:
      {{- range $host }}
      - name: {{ .name }}
        mountPath: /host{{ .at | default .path }}
        readOnly: true
        {{- if semverCompare ">=1.31.0-0" $root.Capabilities.KubeVersion.Version }}
        recursiveReadOnly: IfPossible
        {{- end }}
      {{- end }}
      - { name: state, mountPath: /var/lib/swaplens }
      - { name: tmp, mountPath: /tmp }
      {{- if $values.tls.secretName }}
      - { name: tls, mountPath: /etc/swaplens/tls, readOnly: true }
      {{- end }}
      {{- if eq $set.gpu "gke" }}
      # The driver may be installed after the agent starts.
      - { name: nvidia, mountPath: /usr/local/nvidia, readOnly: true, mountPropagation: HostToContainer }
      {{- end }}
volumes:
  {{- range $host }}
  - name: {{ .name }}
    hostPath: { path: {{ quote .path }}, type: {{ .type }} }
  {{- end }}
  - name: state
    {{- if $privileged }}
    hostPath: { path: {{ quote $values.stateDir }}, type: DirectoryOrCreate }
    {{- else }}
    # The kubelet would create a host folder that only root can write to.
    emptyDir: {}
    {{- end }}
  - name: tmp
    emptyDir: {}
  {{- with $values.tls.secretName }}
  - name: tls
    secret: { secretName: {{ quote . }} }
  {{- end }}
  {{- if eq $set.gpu "gke" }}
  - name: nvidia
    hostPath: { path: /home/kubernetes/bin/nvidia, type: DirectoryOrCreate }
  {{- end }}
{{- end }}
