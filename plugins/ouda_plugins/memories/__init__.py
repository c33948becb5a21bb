"""The built-in memories."""
