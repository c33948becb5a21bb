"""The witness of a table, which tells a fault of measuring from a change of who is measured."""
