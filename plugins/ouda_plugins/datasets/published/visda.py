"""The classification task of VisDA-2017, by Peng et al. (2017)."""

from typing import Literal

from ouda_plugins.datasets.published.base import PublishedImages


class Visda(PublishedImages):
    """Reads `train/<class>/` and `validation/<class>/`."""

    class Options(PublishedImages.Options):
        part: Literal["train", "validation"]
        """`train` holds renderings, `validation` photos."""

    options: Options

    name = "visda"
    how_to_get = "Get train.tar and validation.tar from https://ai.bu.edu/visda-2017/ and unpack them."
