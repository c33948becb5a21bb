"""What the published data sets share: where they lie, and what to say when they are missing."""

import os
from pathlib import Path
from typing import ClassVar

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.folder import Folder
from ouda_plugins.datasets.reading.image_files import ImageOptions


class Published(Dataset):
    """A data set that lies in `root`, or in its own folder under `OUDA_DATA`."""

    class Options(Dataset.Options):
        part: str
        root: Path | None = None
        """The data set's folder; by default the one with the dataset's name under `OUDA_DATA`."""

    options: Options

    name: ClassVar[str]
    """As in the registry."""
    how_to_get: ClassVar[str]

    def root(self) -> Path:
        if self.options.root is not None:
            return self.options.root
        if not os.environ.get("OUDA_DATA"):
            raise self.missing("neither `root` nor the environment variable OUDA_DATA is set")
        return Path(os.environ["OUDA_DATA"]).expanduser().absolute() / self.name

    def missing(self, cause: str) -> UserError:
        name, part = self.name, self.options.part
        return UserError(
            f"Cannot find {name}/{part}: {cause}. {self.how_to_get} Its folder is $OUDA_DATA/{name}, or the "
            f"one in `{{name: {name}, part: {part}, root: FOLDER}}`."
        )


class PublishedImages(Published):
    """One folder for each domain, with one folder for each class in it."""

    class Options(ImageOptions, Published.Options):
        pass

    options: Options

    def read(self) -> Samples:
        folder = self.domain_folder()
        samples = Folder(path=folder, skip_unreadable=self.options.skip_unreadable).read()
        if samples.labels is None:
            raise self.missing(f"{folder} has no class folders")
        return samples

    def domain_folder(self) -> Path:
        """Copies differ in spelling (`Real World`, `Real_World`), and archives unpack into a folder."""
        root = self.root()
        for pattern in ("*/", "[!._]*/*/"):
            found = [
                path
                for path in sorted(root.glob(pattern))
                if _letters(path.name) == _letters(self.options.part)
            ]
            if len({path.resolve() for path in found}) > 1:
                raise UserError(
                    f"Both {found[0]} and {found[1]} could be `{self.options.part}`. Keep one in `root`."
                )
            if found:
                return found[0]
        raise self.missing(f"{root} has no folder `{self.options.part}`")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
