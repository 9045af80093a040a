"""The kernels that price to a tolerance on trinomial trees, and the code that launches them."""
