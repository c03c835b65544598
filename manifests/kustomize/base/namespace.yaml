apiVersion: v1
kind: Namespace
metadata:
  name: swaplens
  labels:
    pod-security.kubernetes.io/enforce: privileged
