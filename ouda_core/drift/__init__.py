"""Whether the source could have given the recent samples, judged from rows of numbers."""
