"""Readers of the outside world. Each returns typed records."""
