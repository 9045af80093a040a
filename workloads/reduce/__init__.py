"""Reductions with one written rule and one answer."""
