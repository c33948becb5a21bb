"""Memories that answer a sample by the rest of its batch."""
