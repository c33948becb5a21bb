"""Office-31, by Saenko, Kulis, Fritz and Darrell (2010)."""

from typing import Literal

from ouda_plugins.datasets.published.base import PublishedImages


class Office31(PublishedImages):
    """Reads `<domain>/images/<class>/`."""

    class Options(PublishedImages.Options):
        part: Literal["amazon", "dslr", "webcam"]
        """The domain."""

    options: Options

    name = "office31"
    how_to_get = "Get it from https://faculty.cc.gatech.edu/~judy/domainadapt/ and unpack it."
