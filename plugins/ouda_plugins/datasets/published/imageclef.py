"""ImageCLEF-DA: twelve classes from Caltech-256, ImageNet and Pascal VOC 2012."""

from typing import Literal

from ouda_core import Samples
from ouda_plugins.datasets.image_list import ImageList
from ouda_plugins.datasets.published.base import PublishedImages

# In the order of the published lists' label numbers.
_CLASSES = (
    "aeroplane",
    "bike",
    "bird",
    "boat",
    "bottle",
    "bus",
    "car",
    "dog",
    "horse",
    "monitor",
    "motorbike",
    "people",
)


class ImageClef(PublishedImages):
    """Reads flat folders `c/`, `i/` and `p/` with `list/cList.txt` and its like, or else class folders."""

    class Options(PublishedImages.Options):
        part: Literal["c", "i", "p"]
        """The domain: Caltech-256, ImageNet or Pascal VOC 2012."""

    options: Options

    name = "imageclef"
    how_to_get = (
        "Get it through https://github.com/jindongwang/transferlearning/blob/master/data/dataset.md "
        "and unpack it."
    )

    def read(self) -> Samples:
        root, skip = self.domain_folder().parent, self.options.skip_unreadable
        for folder in (root / "list", root):
            if (path := folder / f"{self.options.part}List.txt").is_file():
                return ImageList(path=path, root=root, classes=_CLASSES, skip_unreadable=skip).read()
        return super().read()
