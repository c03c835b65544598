"""NVML in a child process, the owners of its processes, and VRAM by container."""
