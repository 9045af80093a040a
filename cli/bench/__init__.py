"""`equikern bench`: its jobs, their baselines, the timing and the chart."""
