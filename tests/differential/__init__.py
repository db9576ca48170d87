"""Holds the scheduler model against the real scheduler, on seeded random clusters and jobs."""
