"""The N-Queens counter."""
