"""The properties of the reducer."""
