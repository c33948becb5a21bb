"""Fitting on the source, and the one adaptation loop."""
