"""The built-in backends, each an ordinary plugin, and the kernels that two of them share."""
