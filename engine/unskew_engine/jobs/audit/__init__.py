"""The `audit` job: rates by group, and a verdict."""
