"""The pricer's kernels, and the code that routes each option to one of them."""
