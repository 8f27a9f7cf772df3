"""Searches propose patterns; `verify` retrains them and takes the top k."""
