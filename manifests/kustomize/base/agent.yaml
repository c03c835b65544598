# Rendered from manifests/chart by `make generate`. Do not edit.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: swaplens
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
spec:
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
    - scopeName: PriorityClass
      operator: In
      values:
      - system-node-critical
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: swaplens
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: swaplens-operator
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - pods
  - nodes
  - services
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  - replicasets
  verbs:
  - get
  - list
- apiGroups:
  - batch
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: swaplens
subjects:
- kind: ServiceAccount
  name: swaplens
  namespace: swaplens
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: swaplens-operator
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - pods/portforward
  verbs:
  - get
  - create
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: swaplens
  namespace: swaplens
  labels:
    app.kubernetes.io/name: swaplens
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: swaplens
      app.kubernetes.io/name: swaplens
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/component: swaplens
        app.kubernetes.io/name: swaplens
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: swaplens
      enableServiceLinks: false
      hostPID: true
      terminationGracePeriodSeconds: 10
      priorityClassName: system-node-critical
      tolerations:
      - operator: Exists
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      containers:
      - name: swaplens
        image: localhost/swaplens:0.2.0
        imagePullPolicy: IfNotPresent
        args:
        - serve
        env:
        - name: SWAPLENS_NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: NVIDIA_DRIVER_CAPABILITIES
          value: utility
        - name: NVIDIA_VISIBLE_DEVICES
          value: all
        - name: SWAPLENS_API_ACCESS
          value: loopback
        - name: SWAPLENS_EVENTS
          value: 'true'
        - name: SWAPLENS_GPU
          value: 'true'
        - name: SWAPLENS_HOST_ROOT
          value: /host
        - name: SWAPLENS_KERNEL_LOG
          value: 'true'
        - name: SWAPLENS_LISTEN
          value: :10410
        - name: SWAPLENS_POD_LOGS
          value: 'true'
        - name: SWAPLENS_STATE_DIR
          value: /var/lib/swaplens
        - name: SWAPLENS_URL
          value: http://127.0.0.1:10410
        ports:
        - name: metrics
          containerPort: 10410
        resources:
          requests:
            memory: 128Mi
            cpu: 50m
          limits:
            memory: 256Mi
        startupProbe:
          httpGet:
            path: /healthz
            port: metrics
            scheme: HTTP
          periodSeconds: 5
          timeoutSeconds: 5
          failureThreshold: 60
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
            scheme: HTTP
          periodSeconds: 30
          timeoutSeconds: 20
          failureThreshold: 6
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
            scheme: HTTP
          periodSeconds: 15
          timeoutSeconds: 10
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          readOnlyRootFilesystem: true
          privileged: true
          runAsUser: 0
          runAsGroup: 0
        volumeMounts:
        - name: sys
          mountPath: /host/sys
          readOnly: true
          recursiveReadOnly: IfPossible
        - name: cgroup
          mountPath: /host/sys/fs/cgroup
          readOnly: true
          recursiveReadOnly: IfPossible
        - name: proc
          mountPath: /host/proc
          readOnly: true
          recursiveReadOnly: IfPossible
        - name: kmsg
          mountPath: /host/dev/kmsg
          readOnly: true
          recursiveReadOnly: IfPossible
        - name: pod-logs
          mountPath: /host/var/log/pods
          readOnly: true
          recursiveReadOnly: IfPossible
        - name: container-logs
          mountPath: /host/var/log/containers
          readOnly: true
          recursiveReadOnly: IfPossible
        - name: state
          mountPath: /var/lib/swaplens
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: sys
        hostPath:
          path: /sys
          type: Directory
      - name: cgroup
        hostPath:
          path: /sys/fs/cgroup
          type: Directory
      - name: proc
        hostPath:
          path: /proc
          type: Directory
      - name: kmsg
        hostPath:
          path: /dev/kmsg
          type: CharDevice
      - name: pod-logs
        hostPath:
          path: /var/log/pods
          type: DirectoryOrCreate
      - name: container-logs
        hostPath:
          path: /var/log/containers
          type: DirectoryOrCreate
      - name: state
        hostPath:
          path: /var/lib/swaplens
          type: DirectoryOrCreate
      - name: tmp
        emptyDir: {}
