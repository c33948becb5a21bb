"""What the memories are built from."""
