"""Finding a published data set's files: under $FEDPROOF_DATA, or else by a checked download."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from fedproof.core.errors import InputError, describe


@dataclass(frozen=True)
class Archive:
    address: str
    file: str
    checksum: str

    def unpack(self, name: str, members: list[str], mirror: str | None = None) -> list[Path]:
        folder = _download(name, mirror or self.address, self.file, self.checksum, members).parent
        return [folder / member for member in members]


def folder(name: str) -> Path | None:
    root = os.environ.get("FEDPROOF_DATA")
    return Path(root).expanduser() / name if root else None


def local(name: str, pattern: str) -> list[Path]:
    return sorted(place.glob(pattern)) if (place := folder(name)) else []


def all_local(name: str, files: list[str]) -> list[Path]:
    """All of the files, or none if none is there."""
    found = {file: local(name, file) for file in files}
    if any(found.values()) and not all(found.values()):
        missing, present = min(found, key=lambda file: len(found[file])), max(found.values())[0]
        raise InputError(f"{present.with_name(Path(missing).name)} is missing; add it beside the other files of {name}")
    return [path for paths in found.values() for path in paths]


def locate(name: str, address: str, checksums: Mapping[str, str]) -> list[Path]:
    return all_local(name, list(checksums)) or [_download(name, address, *entry) for entry in checksums.items()]


def version(path: Path) -> tuple[Path, int, int]:
    """It changes when the file does."""
    return path, path.stat().st_ctime_ns, path.stat().st_size


def _download(name: str, address: str, file: str, checksum: str, members: list[str] | None = None) -> Path:
    import pooch

    url, cache = f"{address.rstrip('/')}/{file}", platformdirs.user_cache_path("fedproof") / "data" / name
    unpack = members and (pooch.Unzip if file.endswith(".zip") else pooch.Untar)(members, extract_dir=".")
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, checksum, fname=file, path=cache, processor=unpack)
    except (OSError, ValueError) as error:
        cause = "it is not the published file" if "hash" in str(error) else describe(error)
        raise InputError(
            f"could not download {url} ({cause}). Try again, or put the files of {name} in a folder"
            f" named {name} and set FEDPROOF_DATA to the folder above it"
        ) from error
    return cache / file
