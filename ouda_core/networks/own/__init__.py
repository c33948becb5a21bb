"""A user's own module: taken apart at its head, and fed what its `forward` takes."""
