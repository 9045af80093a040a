"""The NumPy backend, which needs nothing else and starts at once."""
