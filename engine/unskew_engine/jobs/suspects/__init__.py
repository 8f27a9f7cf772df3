"""The `suspects` job: clusters of training rows that look injected and widen the gap."""
