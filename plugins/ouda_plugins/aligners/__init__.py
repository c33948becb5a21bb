"""The built-in aligners."""
