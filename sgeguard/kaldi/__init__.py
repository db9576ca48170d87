"""queue.pl's expansion, recipe scanning and experiment directories."""
