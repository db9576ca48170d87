"""Proposes changes, proves them on the scheduler model and renders them."""
