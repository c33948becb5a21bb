"""Memories that choose what a step learns from."""
