"""The kernels of the colour method, and their launches."""
