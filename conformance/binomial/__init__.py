"""The pricer's properties, with the cases, oracles and tolerances that they use."""
