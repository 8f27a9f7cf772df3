"""Gaps between groups, and how sure we are of them."""
