"""The built-in discrepancies."""
