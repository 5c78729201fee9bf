"""Labelled text, as sequences of words that have GloVe vectors."""

import gzip
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedproof.core.errors import InputError, blamed_on, describe
from fedproof.core.settings import Count

from . import published, sheets
from .assembly import Tags, assemble, stacked
from .dataset import Classes, Data, Dataset
from .encoding import Encoder
from .files import Files
from .labelled import Labelled

_WORD = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_GLOVE = published.Archive("https://nlp.stanford.edu/data", "glove.6B.zip", "md5:056ea991adb4740ac6bf1b6d9b50408b")


@dataclass(frozen=True)
class Vocabulary:
    numbers: dict[str, int]  # from 1; 0 pads
    vectors: Tensor


class Worded(Data):
    vectors: str | None = None
    """A file of word vectors in GloVe's format. Left out: the one in $FEDPROOF_DATA/glove, or else glove.6B.100d."""
    words: Count = 50_000
    """How many of its words to use. Other words are skipped."""
    length: Annotated[int, Field(ge=1, le=10_000)] = 64
    """Words kept from the start of each text."""

    def word_vectors(self) -> Tensor:
        return self._vocabulary().vectors

    def tokens(self, texts: Iterable[str]) -> Tensor:
        numbers = self._vocabulary().numbers
        known = (filter(None, map(numbers.get, _WORD.findall(text.lower()))) for text in texts)
        rows = [list(islice(row, self.length)) for row in known]
        if not any(rows):
            raise InputError("none of the words has a vector; check the text column and `vectors`")
        return torch.tensor([row + [0] * (self.length - len(row)) for row in rows])

    def _vocabulary(self) -> Vocabulary:
        with blamed_on("vectors"):
            found = [Path(self.vectors).expanduser()] if self.vectors else published.local("glove", "*.txt*")
            path = found[0] if found else _GLOVE.unpack("glove", ["glove.6B.100d.txt"])[0]
            if not path.is_file():
                raise InputError(f"there is no file {path}")
            return _vocabulary(path, self.words, published.version(path))


class Text(Worded, Labelled):
    """CSV, TSV, Parquet or xlsx with a column of text. It suits the `text-cnn` model."""

    name: ClassVar[str] = "text"

    text: str = "text"
    """The column that holds the text."""

    def read(self, main: Files, test: Files, trusted: Files) -> Dataset:
        read, tags = self.read_labelled(main, test, trusted)
        return assemble(stacked([self.tokens(sheet.column(self.text).tolist()) for sheet in read]), *tags)

    def new_rows(self, path: Path, encoder: Encoder | None) -> Tensor:
        return self.tokens(self.sheet(path, self.text).column(self.text).tolist())


class DBpedia(Worded):
    """Wikipedia abstracts in 14 classes (Zhang, Zhao and LeCun, 2015). Titles are not used.

    The folder holds the publisher's train.csv and test.csv, or other CSV files of that form, which are pooled.
    """

    name: ClassVar[str] = "dbpedia14"
    archive: ClassVar = published.Archive(
        "https://drive.usercontent.google.com/download?id=0Bz8a_Dbh9QhbQ2Vic1kxMmZZQ1k&confirm=t&name=",
        "dbpedia_csv.tar.gz",
        "md5:dca7b1ae12b1091090db52aa7ec5ca64",
    )
    class_names: ClassVar[tuple[str, ...]] = (
        "Company", "EducationalInstitution", "Artist", "Athlete", "OfficeHolder", "MeanOfTransportation", "Building",
        "NaturalPlace", "Village", "Animal", "Plant", "Album", "Film", "WrittenWork",
    )  # fmt: skip

    mirror: str | None = None
    """A URL to download the publisher's archive from, in place of the usual one."""

    def load(self) -> Dataset:
        members = ["dbpedia_csv/train.csv", "dbpedia_csv/test.csv"]
        paths = published.local(self.name, "*.csv*") or self.archive.unpack(self.name, members, self.mirror)
        return _dbpedia(self, tuple(paths), (*map(published.version, paths), id(self._vocabulary())))


@lru_cache(maxsize=1)
def _dbpedia(data: DBpedia, paths: tuple[Path, ...], versions: object) -> Dataset:
    inputs, tags = [], []
    for part in (
        [p for p in paths if not p.name.startswith("test.")],
        [p for p in paths if p.name.startswith("test.")],
    ):
        read = [sheets.read(path, None, ["class", "title", "text"], "utf-8") for path in part]
        for sheet in read:
            for row in np.flatnonzero(~np.isin(sheet.column("class").tolist(), list(map(str, range(1, 15)))))[:1]:
                raise sheet.mistake("class", row, "should be a class from 1 to 14")
            inputs.append(data.tokens(sheet.column("text").tolist()))
        tags += [Tags(np.concatenate([sheet.column("class") for sheet in read]))] if read else []
    dataset = assemble(stacked(inputs), *tags)
    return replace(dataset, classes=Classes(data.class_names[int(number) - 1] for number in dataset.classes))


@lru_cache(maxsize=1)
def _vocabulary(path: Path, words: int, version: object) -> Vocabulary:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            lines = [line.partition(" ") for line in islice(filter(str.strip, file), words)]
        vectors = np.loadtxt([numbers for _, _, numbers in lines], np.float32, ndmin=2, comments=None)
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} should have a word and its numbers on each line ({describe(error)})") from error
    numbers = {word: number for number, (word, _, _) in enumerate(lines, 1)}
    return Vocabulary(numbers, torch.from_numpy(np.pad(vectors, [(1, 0), (0, 0)])))
