"""Turning what users bring into tensors and class numbers."""
