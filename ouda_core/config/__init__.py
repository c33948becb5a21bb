"""From YAML and overrides to validated, configured components."""
