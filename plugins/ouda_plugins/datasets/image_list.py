"""A file that lists image paths, with or without labels."""

import os
import re
import unicodedata
from itertools import takewhile
from pathlib import Path

from ouda_core import Dataset, Samples, UserError
from ouda_plugins.datasets.reading.image_files import OwnImageOptions, image_samples
from ouda_plugins.datasets.reading.kinds import text_kind
from ouda_plugins.datasets.reading.labels import LabelOptions, class_names
from ouda_plugins.datasets.reading.list_file import Listed, read_list

_PROBES = 32


class ImageList(Dataset):
    """Reads lines of `path label` or `path`, or a CSV or TSV with a column of paths."""

    class Options(OwnImageOptions, LabelOptions):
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
        return text_kind(path) == "list"

    def read(self) -> Samples:
        entries, notes = read_list(self.options.path, self.options.label)
        return self.samples_of(entries, notes)

    def samples_of(self, entries: list[Listed], notes: list[str]) -> Samples:
        base, cut = self._locate(entries)
        files = [_file(base, entry, cut) for entry in entries]
        if cut or (self.options.root is None and base != self.options.path.parent):
            notes.append(f"Found {_written(entries[0])} at {files[0]}, and the other images likewise.")
        if not self.options.skip_unreadable:
            self._refuse_missing(entries, files)
        if entries[0].parts[cut].endswith("/"):
            cut = _shared_folders(entries)
        return image_samples(
            files,
            [_written(entry, cut) for entry in entries],
            None if entries[0].label is None else self._class_names(entries, notes),
            skip_unreadable=self.options.skip_unreadable,
            notes=notes,
            pixel_range=self.options.pixel_range,
        )

    def _locate(self, entries: list[Listed]) -> tuple[Path, int]:
        """The folder that the paths start from, and how many of their leading parts to drop."""
        path, root = self.options.path, self.options.root
        if root is None:
            # Lists often lie in a folder of their own, beside the images' folders.
            choices = [(path.parent, 0), (path.absolute().parent.parent, 0)]
        else:
            first_cut = int(all(entry.parts[0].endswith("/") for entry in entries))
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

    def _class_names(self, entries: list[Listed], notes: list[str]) -> list[str] | None:
        def where(row: int) -> str:
            return f"{self.options.path}, line {entries[row].line}"

        labels = class_names([entry.label or "" for entry in entries], self.options.unlabelled, where, notes)
        if labels is None:
            return None
        if self.options.classes:
            name_of = {str(number): name for number, name in enumerate(self.options.classes)}
            for row, label in enumerate(labels):
                if label and label not in name_of:
                    raise UserError(
                        f"{where(row)}: the label `{label}` is no position among the {len(name_of)} "
                        "`classes`, which count from 0."
                    )
        elif self.options.folder_names and all(re.fullmatch(r"(-?\d+)?", label) for label in labels):
            name_of = _folder_names(entries, labels, notes)
        else:
            return labels
        return [name_of.get(label, label) for label in labels]


def _folder_names(entries: list[Listed], labels: list[str], notes: list[str]) -> dict[str, str]:
    """Every list numbers its classes in its own way; only names carry over to the other domain."""
    folders = [entry.parts[-2] if len(entry.parts) > 1 else "" for entry in entries]
    pairs = [(label, folder) for label, folder in zip(labels, folders, strict=True) if label]
    name_of, used = dict(pairs), {folder for _, folder in pairs}
    if "" in used or not len(set(pairs)) == len(name_of) == len(used):
        if len(used) > 1:
            notes.append("Labels and folders do not pair one to one, so the numbers are the class names.")
        return {}
    if any(label != folder for label, folder in name_of.items()):
        notes.append(
            f"Named the labels after their folders: {pairs[0][0]} is `{pairs[0][1]}` "
            "(`folder_names: false` keeps the numbers)."
        )
    return name_of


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
    first, *rest = entry.parts[cut:]
    return first + "/".join(rest) if first.endswith("/") else "/".join([first, *rest])


def _shared_folders(entries: list[Listed]) -> int:
    """How many leading folders all the paths have in common."""
    levels = zip(*(entry.parts[:-1] for entry in entries), strict=False)
    shared = takewhile(lambda level: len(set(level)) == 1 or all(p.endswith("/") for p in level), levels)
    return sum(1 for _ in shared)
