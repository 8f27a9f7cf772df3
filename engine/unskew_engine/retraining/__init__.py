"""Train a model again after edits of its data, and score the evaluation rows."""
