{{- if include "swaplens.openShift" . }}
{{- $privileged := eq .Values.profile "privileged" }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: swaplens
  labels: {{- include "swaplens.labels" . | nindent 4 }}
users: ["system:serviceaccount:{{ .Release.Namespace }}:swaplens"]
allowPrivilegedContainer: {{ $privileged }}
allowPrivilegeEscalation: {{ $privileged }}
allowHostPID: {{ $privileged }}
allowHostDirVolumePlugin: true
allowHostIPC: false
allowHostNetwork: false
allowHostPorts: false
readOnlyRootFilesystem: true
volumes: [emptyDir, hostPath, projected, secret]
seccompProfiles: [{{ ternary "*" "runtime/default" $privileged | quote }}]
runAsUser: { type: {{ ternary "RunAsAny" "MustRunAsNonRoot" $privileged }} }
seLinuxContext: { type: RunAsAny }
fsGroup: { type: RunAsAny }
supplementalGroups: { type: RunAsAny }
{{- end }}
