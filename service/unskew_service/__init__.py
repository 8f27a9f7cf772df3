"""The HTTP API, one module per resource. It never imports torch."""
