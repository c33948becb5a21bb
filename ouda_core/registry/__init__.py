"""Finding components by kind and name. Loads no torch."""
