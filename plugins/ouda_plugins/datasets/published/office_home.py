"""Office-Home, by Venkateswara et al. (2017)."""

from typing import Literal

from ouda_plugins.datasets.published.base import PublishedImages


class OfficeHome(PublishedImages):
    """Reads `<Domain>/<Class>/`."""

    class Options(PublishedImages.Options):
        part: Literal["art", "clipart", "product", "real-world"]
        """The domain."""

    options: Options

    name = "office-home"
    how_to_get = "Get it from https://www.hemanthdv.org/officeHomeDataset.html and unpack it."
