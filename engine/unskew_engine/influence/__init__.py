"""Estimate what an edit would do without retraining. Estimates only steer searches."""
