"""Each monitor answers one question about the stream. `Health` is put together from their reports."""
