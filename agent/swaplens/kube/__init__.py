"""What Kubernetes says of a node's pods, and the Events that the agent puts on them."""
