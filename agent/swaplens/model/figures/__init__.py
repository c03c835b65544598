"""From the kernel's readings to the figures that are served."""
