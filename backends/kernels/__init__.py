"""Kernel sources, and the launch planning that OpenCL and CUDA share."""
