"""The parts of the `table` dataset: from a file to cells, and from cells to samples."""
