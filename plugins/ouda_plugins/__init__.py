"""The built-in components. They use only the public API of `ouda_core`."""
