"""The kernels of the join, and their launches."""
