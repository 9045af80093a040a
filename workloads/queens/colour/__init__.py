"""The colour method: counts the queens on white and on black squares apart."""
