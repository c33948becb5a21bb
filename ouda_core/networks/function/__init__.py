"""A model that cannot be opened: any function from pictures to probabilities."""
