"""Scores and diagnostics: the only place that holds target labels."""
