"""The `repair` job: a few steps on the training data that reach a target gap."""
