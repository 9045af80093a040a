"""The public functions: they check input, hand plain requests to a device, and finish."""
