"""ImageCLEF-DA: twelve classes from Caltech-256, ImageNet and Pascal VOC 2012."""

from typing import Literal

from ouda_core import Samples
from ouda_plugins.datasets.image_list import ImageList
from ouda_plugins.datasets.published.base import PublishedImages
from ouda_plugins.datasets.reading.list_file import read_list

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
        images, skip = self.domain_folder(), self.options.skip_unreadable
        for folder in (images.parent / "list", images.parent):
            if (path := folder / f"{self.options.part}List.txt").is_file():
                entries, notes = read_list(path, None)
                # cList.txt names Caltech-256's class folders, which the archive does not have.
                if any((images / entry.parts[-1]).is_file() for entry in entries):
                    entries = [entry._replace(parts=(images.name, entry.parts[-1])) for entry in entries]
                listed = ImageList(path=path, root=images.parent, classes=_CLASSES, skip_unreadable=skip)
                return listed.samples_of(entries, notes)
        return super().read()
