"""A file that lists image paths, with or without labels."""

import os
import re
import unicodedata
from itertools import takewhile
from pathlib import Path

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.image_files import ImageOptions, image_samples
from ouda_plugins.datasets.reading.list_file import Listed, read_list
from ouda_plugins.datasets.reading.text_rows import DELIMITED_SUFFIXES, lists_images

_PROBES = 32


class ImageList(Dataset):
    """Reads lines of `path label` or `path`, or a CSV or TSV with a column of paths."""

    class Options(ImageOptions):
        path: Path
        """The list."""
        root: Path | None = None
        """Where the images are. It replaces as much of the start of the listed paths as it must."""
        label: str | None = None
        """The column of a CSV or TSV that holds the class, where several could."""
        classes: tuple[str, ...] = ()
        """The class names of the labels 0, 1, 2, …"""
        folder_names: bool = True
        """Without `classes`, name each label number after its images' folder, if they pair one to one."""

    options: Options

    @classmethod
    def recognises(cls, path: Path) -> bool:
        suffix = path.suffix.lower()
        return path.is_file() and (
            suffix in (".txt", ".lst", ".list") or (suffix in DELIMITED_SUFFIXES and lists_images(path))
        )

    def read(self) -> Samples:
        entries, notes = read_list(self.options.path, self.options.label)
        base, cut = self._locate(entries)
        files = [_file(base, entry, cut) for entry in entries]
        if cut or (self.options.root is None and base != self.options.path.parent):
            notes.append(f"Found {_written(entries[0])} at {files[0]}, and the other images likewise.")
        if not self.options.skip_unreadable:
            self._refuse_missing(entries, files)
        if entries[0].parts[cut] == "/":
            cut = _shared_folders(entries)
        return image_samples(
            files,
            [_written(entry, cut) for entry in entries],
            self._class_names(entries, notes) if entries[0].label else None,
            skip_unreadable=self.options.skip_unreadable,
            notes=notes,
        )

    def _locate(self, entries: list[Listed]) -> tuple[Path, int]:
        """The folder that the paths start from, and how many of their leading parts to drop."""
        path, root = self.options.path, self.options.root
        if root is None:
            # Lists often lie in a folder of their own, beside the images' folders.
            choices = [(path.parent, 0), (path.absolute().parent.parent, 0)]
        else:
            first_cut = int(all(entry.parts[0] == "/" for entry in entries))
            choices = [(root, cut) for cut in range(first_cut, _shared_folders(entries) + 1)]
        probes = entries[:: max(1, len(entries) // _PROBES)]
        found = [sum(_exists(_file(base, entry, cut)) for entry in probes) for base, cut in choices]
        if any(found):
            return choices[found.index(max(found))]
        missing = f"{path}, line {entries[0].line}: there is no image {_written(entries[0])}"
        if root is None:
            raise UserError(
                f"{missing}. Say where the images are: `{{name: list, path: {path}, root: FOLDER}}`."
            )
        raise UserError(
            f"{missing} under `root` ({root}). Give the folder that holds "
            f"{_written(entries[0], _shared_folders(entries))}, or one above it that the path names."
        )

    def _refuse_missing(self, entries: list[Listed], files: list[Path]) -> None:
        if missing := [
            (entry, file) for entry, file in zip(entries, files, strict=True) if not _exists(file)
        ]:
            entry, file = missing[0]
            raise UserError(
                f"{self.options.path}, line {entry.line}: there is no image {file} ({len(missing)} of "
                f"{len(files)} are missing). Check `root`, or give the dataset `skip_unreadable: true`."
            )

    def _class_names(self, entries: list[Listed], notes: list[str]) -> list[str]:
        labels = [entry.label for entry in entries]
        if self.options.classes:
            name_of = {str(number): name for number, name in enumerate(self.options.classes)}
            for entry in entries:
                if entry.label not in name_of:
                    raise UserError(
                        f"{self.options.path}, line {entry.line}: the label `{entry.label}` is no position "
                        f"among the {len(name_of)} `classes`, which count from 0."
                    )
            return [name_of[label] for label in labels]
        if not self.options.folder_names or not all(re.fullmatch(r"-?\d+", label) for label in labels):
            return labels
        # Every list numbers its classes in its own way; only names carry over to the other domain.
        folders = [entry.parts[-2] if len(entry.parts) > 1 else "" for entry in entries]
        if all(folders) and len(set(zip(labels, folders, strict=True))) == len(set(labels)) == len(
            set(folders)
        ):
            if folders != labels:
                notes.append(
                    f"Named the labels after their folders: {labels[0]} is `{folders[0]}` "
                    "(`folder_names: false` keeps the numbers)."
                )
            return folders
        if len(set(folders)) > 1:
            notes.append("Labels and folders do not pair one to one, so the numbers are the class names.")
        return labels


def _file(base: Path, entry: Listed, cut: int) -> Path:
    written = _written(entry, cut)
    if not written.isascii():  # macOS may store `ö` as two characters, where other systems store one.
        for spelling in (written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))):
            if _exists(base / spelling):
                return base / spelling
    return base / written


def _exists(file: Path) -> bool:
    return os.path.isfile(file)  # noqa: PTH113 (`Path.is_file` raises on a name that is too long)


def _written(entry: Listed, cut: int = 0) -> str:
    return Path(*entry.parts[cut:]).as_posix()


def _shared_folders(entries: list[Listed]) -> int:
    """How many leading folders all the paths have in common."""
    levels = zip(*(entry.parts[:-1] for entry in entries), strict=False)
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))
