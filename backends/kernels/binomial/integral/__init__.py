"""The kernels of the integral method, and the code that launches them."""
