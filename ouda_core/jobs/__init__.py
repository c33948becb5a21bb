"""The one driver of a stream, with its journal, its checkpoints and its way to resume."""
