"""The conformance checks, by what they look at."""
