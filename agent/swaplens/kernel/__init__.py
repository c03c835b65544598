"""Cgroups, /proc and the kernel log: a reader and a parser each."""
