"""A memory agent for Kubernetes nodes."""

__version__ = "0.2.0"

DEFAULT_ADDRESS = "127.0.0.1:10410"
