"""The N-Queens kernels, and the planning of their launches."""
