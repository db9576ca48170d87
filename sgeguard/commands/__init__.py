"""One module a command: each gathers its input and returns a Report."""
