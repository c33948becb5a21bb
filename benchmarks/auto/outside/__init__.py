"""`auto` on networks that others trained and on real tables, through the Python API."""
