"""Reports and the dashboard. Templates escape every value, so users' text stays text."""
