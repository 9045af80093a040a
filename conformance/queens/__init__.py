"""The properties of the queens workload."""
