"""The built-in streams."""
