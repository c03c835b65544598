"""Finds workloads in files and in a cluster."""
