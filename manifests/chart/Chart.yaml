apiVersion: v2
name: swaplens
description: Swap, thrash, OOM kills and VRAM by Kubernetes container, for Prometheus
type: application
version: 0.2.0
appVersion: 0.2.0
