"""Reads and writes tables. It knows no workload."""
