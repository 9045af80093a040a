"""The reducer that OpenCL and CUDA share."""
