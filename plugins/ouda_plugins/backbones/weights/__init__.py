"""Weights that users name or that a library downloads."""

from ouda_plugins.backbones.weights.download import downloading
from ouda_plugins.backbones.weights.loading import load_weight_file

__all__ = ["downloading", "load_weight_file"]
