"""Memories that steer the adapting weights."""
