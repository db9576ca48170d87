"""Text to model, one module a format."""
