"""Immutable facts about clusters, jobs, nodes and findings."""
