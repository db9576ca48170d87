"""A Report as text, JSON or HTML."""
