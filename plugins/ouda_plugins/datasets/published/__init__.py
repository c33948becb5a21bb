"""The data sets of the papers, each in its published layout."""
