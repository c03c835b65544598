"""What the API tells of the kubelet's evictions: who went, why, and at which threshold."""
