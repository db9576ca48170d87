"""Evidence to findings. A rule's docstring is its `explain` page."""
