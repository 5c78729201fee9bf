"""Finding a published data set's files: under $FEDPROOF_DATA, or else by a checked download."""

import os
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from fedproof.core.errors import InputError, describe


def locate(name: str, address: str, checksums: Mapping[str, str]) -> list[Path]:
    root = os.environ.get("FEDPROOF_DATA")
    if root:
        paths = [Path(root).expanduser() / name / file for file in checksums]
        missing = [path for path in paths if not path.is_file()]
        if not missing:
            return paths
        if len(missing) < len(paths):
            raise InputError(f"{missing[0]} is missing; add it beside the other files of {name}")
    return [_download(name, address, file, checksum) for file, checksum in checksums.items()]


def _download(name: str, address: str, file: str, checksum: str) -> Path:
    import pooch

    url, cache = f"{address.rstrip('/')}/{file}", platformdirs.user_cache_path("fedproof") / "data" / name
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, checksum, fname=file, path=cache))
    except (OSError, ValueError) as error:
        cause = "it is not the published file" if "hash" in str(error) else describe(error)
        raise InputError(
            f"could not download {url} ({cause}). Try again, or put the files of {name} in a folder"
            f" named {name} and set FEDPROOF_DATA to the folder above it"
        ) from error
