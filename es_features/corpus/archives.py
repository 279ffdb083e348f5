"""A zip archive as a folder. `zipfile.Path` would scan the whole archive to list each subfolder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal
from zipfile import ZipFile, ZipInfo


@dataclass(eq=False)
class Member:
    """A file or folder in an archive, with the few methods of `Path` that the reader needs."""

    name: str
    archive: ZipFile
    info: ZipInfo | None = None  # None for a folder
    files: list["Member"] = field(default_factory=list)  # a list, since names can repeat
    folders: dict[str, "Member"] = field(default_factory=dict)

    def is_dir(self) -> bool:
        return self.info is None

    def iterdir(self) -> Iterator["Member"]:
        return iter([*self.files, *self.folders.values()])

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return self.archive.open(self.info or self.name)


Entry = Path | Member


def unpacked(path: Entry) -> Member | None:
    """The root of the archive in a file, or None if it is no zip archive or is a workbook."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\3\4":
            return None
    archive = ZipFile(path if isinstance(path, Path) else path.open("rb"))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return None
    root = Member(path.name, archive)
    for info in archive.infolist():
        *folders, name = info.filename.replace("\\", "/").split("/")
        parent = root
        for part in folders:
            if part not in ("", ".", ".."):
                parent = parent.folders.setdefault(part, Member(part, archive))
        if name:
            parent.files.append(Member(name, archive, info))
    return root
