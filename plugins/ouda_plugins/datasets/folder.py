"""Images in one folder per class, or in one flat folder without labels."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.image_files import (
    SUFFIXES,
    UNREAD_SUFFIXES,
    OwnImageOptions,
    image_samples,
    is_image,
)
from ouda_plugins.datasets.reading.names import listing, natural

_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}

Parts = tuple[str, ...]


class Folder(Dataset):
    """Reads `path/<class>/`, `path/images/<class>/`, a flat folder or one image, in natural order."""

    class Options(OwnImageOptions):
        path: Path
        """The folder."""
        nested: bool = False
        """The folders in `path` are the classes, even though all images lie in folders below them."""
        labelled: bool = True
        """False if the folders in `path` are not classes, but parts, days or cameras."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return path.is_dir() or is_image(path.name)

    def read(self) -> Samples:
        return replace(self._samples(), pixel_range=self.options.pixel_range)

    def _samples(self) -> Samples:
        root, skip = self.options.path, self.options.skip_unreadable
        if root.is_file() and is_image(root.name):
            return image_samples([root], [root.name], None, skip_unreadable=skip)
        try:
            everything = list(_walk(root, (), frozenset()))
        except OSError as error:
            raise UserError(f"Cannot read the folder {error.filename}: {error.strerror}.") from None
        images = [parts for parts in everything if is_image(parts[-1])]
        notes = self._unread_notes(everything, images)
        if not images:
            raise UserError(" ".join([f"{root} holds no images ({', '.join(SUFFIXES)}).", *notes]))
        if not self.options.labelled:
            files, names = [root.joinpath(*parts) for parts in images], ["/".join(parts) for parts in images]
            return image_samples(files, names, None, skip_unreadable=skip, notes=notes)
        while not self.options.nested and _only_wraps(images):
            root, images = root / images[0][0], [parts[1:] for parts in images]

        loose: list[Parts] = [parts for parts in images if len(parts) == 1]
        sorted_in = [parts for parts in images if len(parts) > 1]
        if sorted_in:
            self._refuse_unclear_layout(root, loose, sorted_in)
            if loose:
                names = [parts[0] for parts in loose]
                notes.append(
                    f"Left out {len(loose)} images that lie in no class folder: {listing(names, 3)}."
                )
        images = sorted_in or loose
        return image_samples(
            [root.joinpath(*parts) for parts in images],
            ["/".join(parts) for parts in images],
            [parts[0] for parts in sorted_in] or None,
            skip_unreadable=skip,
            notes=notes,
        )

    def _unread_notes(self, everything: list[Parts], images: list[Parts]) -> list[str]:
        """A camera's raw file is not missed if its JPEG lies beside it."""
        others = ["/".join(parts) for parts in everything if parts[-1].lower().endswith(UNREAD_SUFFIXES)]
        read = {"/".join(parts).rpartition(".")[0] for parts in images} if others else set()
        if not (unread := [name for name in others if name.rpartition(".")[0] not in read]):
            return []
        found = f"{len(unread)} images in formats that are not read: {listing(unread, 3)}."
        if not self.options.skip_unreadable:
            raise UserError(
                f"{self.options.path} holds {found} Convert them to PNG or JPEG, or give the dataset "
                "`skip_unreadable: true`."
            )
        return [f"Skipped {found}"]

    def _refuse_unclear_layout(self, root: Path, loose: list[Parts], sorted_in: list[Parts]) -> None:
        folders = list(dict.fromkeys(parts[0] for parts in sorted_in))
        if len(loose) >= len(sorted_in):
            raise UserError(
                f"{root} holds {len(loose)} images, and {len(sorted_in)} more in the folders "
                f"{listing(folders)}. Put every image in the folder of its class or, to read them all "
                "without labels, give the dataset `labelled: false`."
            )
        if not self.options.nested and all(len(parts) > 2 for parts in sorted_in):
            raise UserError(
                f"The folders in {root} ({listing(folders)}) hold further folders, so they look like domains "
                f"or splits. Name one, such as {root / folders[0]}; if they are classes, give the dataset "
                "`nested: true`; to read all images without labels, `labelled: false`."
            )


def _walk(folder: Path, above: Parts, visited: frozenset[Path]) -> Iterator[Parts]:
    """Every file below a folder. Links are followed, except back into a folder on the way here."""
    if (real := folder.resolve()) in visited:
        return
    for entry in sorted(folder.iterdir(), key=lambda entry: natural(entry.name)):
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        if entry.is_dir():
            yield from _walk(entry, (*above, entry.name), visited | {real})
        else:
            yield (*above, entry.name)


def _only_wraps(images: list[Parts]) -> bool:
    """Whether all images lie in one folder that is no class: `images`, or what an archive unpacked to."""
    top = images[0][0]
    if any(len(parts) == 1 or parts[0] != top for parts in images):
        return False
    return top.lower() == "images" or all(len(parts) > 2 for parts in images)
