"""A log through source-only and several methods, side by side."""
