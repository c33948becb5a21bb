"""Whole jobs that read data and write results."""
