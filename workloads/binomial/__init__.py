"""Option pricing on binomial trees."""
