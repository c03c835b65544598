"""Reaches the agents of a whole cluster, and its Prometheus, with only a kubeconfig."""
