"""The frozen part of a network: where it ends, how it runs fast, and its cached output."""
