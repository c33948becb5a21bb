"""The source stage, for a config or for a module that the caller holds."""
