"""One state for each key, such as a device: under `Fleet` and `ouda adapt --by`."""
