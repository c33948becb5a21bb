"""The witness of pictures, signals, text and feature vectors."""
