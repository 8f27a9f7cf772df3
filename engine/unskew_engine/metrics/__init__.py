"""Rates, gaps and their intervals, and the held-out rows that confirm an effect."""
