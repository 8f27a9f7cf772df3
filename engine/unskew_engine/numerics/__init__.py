"""Batched linear algebra. A batch is the last axis: one column per pattern."""
