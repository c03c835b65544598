"""Which cgroup is which pod, container or unit, and which workload owns it."""
