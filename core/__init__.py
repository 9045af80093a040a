"""Plugins, configuration and the choice of a device. No algorithm and no device library."""
