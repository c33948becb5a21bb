"""The model file, and the export of plain weights."""
