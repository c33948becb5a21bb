"""Where `ouda adapt` keeps its files. A report reads them too, and must not need torch for it."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class JobFolder:
    folder: Path

    @property
    def health(self) -> Path:
        return self.folder / "health.jsonl"

    def files(self) -> list[Path]:
        """The snapshots, the oldest first."""
        return sorted(self.folder.glob(f"step-{'[0-9]' * 10}.ouda"))


def folder_beside(answers: Path) -> Path:
    return Path(f"{answers}.snapshots")
