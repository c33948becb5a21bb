"""Tables and figures from the files of a run or a sweep. Nothing here imports torch."""
