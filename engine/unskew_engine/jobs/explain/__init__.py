"""The `explain` job: which parts of the training data widen the gap."""
