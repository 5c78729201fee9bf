"""Folders of pictures."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedproof.core.errors import InputError, describe
from fedproof.kernels.jit import Array
from fedproof.kernels.threads import spread

from . import published
from .assembly import Tags, assemble, stacked
from .dataset import Data, Dataset
from .encoding import Encoder

Side = Annotated[int, Field(ge=1, le=4096)]

_ENDINGS = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MOST_BYTES = 16 * 2**30


class Images(Data):
    """Pictures in folders named class/ or site/class/, with values in [0, 1]."""

    name: ClassVar[str] = "images"

    path: str
    """The folder. If it holds the folders train and test, those are used as such."""
    test: str | None = None
    """The test set, in the same form. Left out: a fifth of each site and class."""
    trusted: str | None = None
    """The server's trusted set, in the same form. Left out: drawn at random."""
    size: Side | tuple[Side, Side] | None = None
    """The side, or the height and width, that they are scaled to. Left out: they must all have one size."""
    grey: bool = False
    """One channel, and not three."""

    def load(self) -> Dataset:
        folders = [given and Path(given).expanduser() for given in (self.path, self.test, self.trusted)]
        inside = {path.name.lower(): path for path in Path(self.path).expanduser().glob("*") if path.is_dir()}
        if "train" in inside:
            held_out = next((inside[name] for name in ("test", "val", "valid", "validation") if name in inside), None)
            folders[:2] = inside["train"], folders[1] or held_out
        found = tuple(
            (folder, tuple(map(published.version, pictures_in(folder)))) if folder else None for folder in folders
        )
        return _dataset(self, found)

    def new_rows(self, path: Path, encoder: Encoder | None) -> Tensor:
        """A picture, or those of a folder in the order of their paths."""
        return self.pixels([path] if path.is_file() else pictures_in(path))

    def pixels(self, paths: list[Path]) -> Tensor:
        shape = self._read(paths[0]).shape
        if (needed := 4 * len(paths) * int(np.prod(shape))) > _MOST_BYTES:
            raise InputError(f"{len(paths):,} pictures of shape {shape} take {needed / 1e9:,.0f} GB; lower `size`")
        out = np.empty((len(paths), *shape), np.float32)

        def fill(row: int) -> None:
            if (values := self._read(paths[row])).shape != shape:
                raise InputError(
                    f"{paths[row]} has {values.shape[1:]} pixels, but {paths[0]} has {shape[1:]}; set `size`"
                )
            out[row] = values

        spread(fill, range(len(paths)))
        return torch.from_numpy(out)

    def _read(self, path: Path) -> Array:
        from PIL import Image, ImageOps

        try:
            with Image.open(path) as stored:
                picture: Any = ImageOps.exif_transpose(stored)
                if picture.mode in ("I", "F"):
                    raise ValueError("its values have no fixed range; save it with 8 or 16 bits")
                deep = picture.mode.startswith("I;16")  # converting it to 8 bits would clip it
                picture = picture.convert("F" if deep else "L" if self.grey else "RGB")
                if self.size:
                    size = (self.size, self.size) if isinstance(self.size, int) else self.size[::-1]
                    picture = picture.resize(size, Image.Resampling.BILINEAR)
                values = np.atleast_3d(np.divide(picture, 65535 if deep else 255, dtype=np.float32)).transpose(2, 0, 1)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} is not a readable picture ({describe(error)})") from error
        return np.broadcast_to(values, (1 if self.grey else 3, *values.shape[1:]))


def pictures_in(folder: Path) -> list[Path]:
    """Without hidden files, and what macOS leaves in archives."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _ENDINGS and path.is_file())
    paths = [path for path in paths if not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)]
    if not paths:
        raise InputError(f"there are no pictures in {folder}; it should hold a folder of them for each class")
    return paths


@lru_cache(maxsize=1)
def _dataset(images: Images, found: tuple[tuple[Path, tuple[tuple[Path, int, int], ...]] | None, ...]) -> Dataset:
    paths: list[Path] = []
    tags: list[Any] = []
    for folder, versions in (part or (Path(), ()) for part in found):
        paths += (own := [version[0] for version in versions])
        places = [path.relative_to(folder).parts[:-1] for path in own]
        if odd := next(
            (p for p, place in zip(own, places, strict=True) if not 0 < len(place) == len(places[0]) < 3), None
        ):
            raise InputError(f"{odd} is out of place; all pictures should lie in class/, or all in site/class/")
        names = np.array(places).T
        tags.append(Tags(np.char.strip(names[-1]), names[0] if len(names) == 2 else None) if own else None)
    if len(set(map(Path.resolve, paths))) < len(paths):
        raise InputError("some pictures are used twice; keep training, test and trusted data apart")
    spellings: dict[str, str] = {}  # "Cat" at one site is "cat" at another
    for part in filter(None, tags):
        part.labels[:] = [spellings.setdefault(label.lower(), label) for label in part.labels.tolist()]
    return assemble(stacked([images.pixels(paths)]), *tags)
