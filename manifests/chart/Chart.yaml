apiVersion: v2
name: swaplens
description: Swap, thrash, OOM kills and VRAM by Kubernetes container, for Prometheus
type: application
version: 0.1.0
appVersion: 0.1.0
