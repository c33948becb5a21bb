"""The one adaptation loop, and all that changes in it."""
