"""What containers used, read from Prometheus."""
