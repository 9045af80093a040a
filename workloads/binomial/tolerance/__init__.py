"""Pricing to a tolerance, by the cheapest method that meets it for each row."""
