"""What a deployed model knows of itself: the drift of its input, and what late labels say of its answers."""
