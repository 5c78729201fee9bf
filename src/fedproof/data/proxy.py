"""One site's data as a stand-in for a federation that can't pool its own."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from fedproof.core.errors import InputError
from fedproof.core.keys import Key
from fedproof.core.records import Id
from fedproof.core.settings import Count, Share
from fedproof.kernels.jit import Array

from .dataset import Dataset
from .partitions import Holdings, Partition


class Proxy(Partition):
    """Imitate real sites' sizes and prevalences. If there are too few examples, all sites shrink alike.

    It can't imitate how their inputs differ, so results are labelled a proxy.
    """

    name: ClassVar[str] = "proxy"

    sizes: Annotated[dict[str, Count], Field(min_length=2)]
    """Each site's number of examples, as in { Bern = 1200, Lyon = 300 }."""
    prevalences: dict[str, Share | tuple[Share, ...]] = {}  # noqa: RUF012
    """For a site, each class's share, or with two classes that of the second. Left out: as in the data."""

    @model_validator(mode="after")
    def _same_sites(self) -> Self:
        if stray := self.prevalences.keys() - self.sizes.keys():
            raise InputError(f"{min(stray)!r} is not among `sizes`", "prevalences")
        return self

    @property
    def names(self) -> tuple[Id, ...]:
        return tuple(self.sizes)

    def divide(self, dataset: Dataset, rows: Array, key: Key) -> Holdings:
        rows = key.numpy().permutation(rows)
        by_class = [rows[dataset.train.y.numpy()[rows] == label] for label in range(len(dataset.classes))]
        held = np.array(list(map(len, by_class)))
        wanted = np.array([size * self._shares(site, held / held.sum(), dataset) for site, size in self.sizes.items()])
        scale = min(1, (held / wanted.sum(axis=0).clip(1e-300)).min())
        ends = np.round(scale * wanted.cumsum(axis=0)).astype(np.int64)
        counts = np.diff(ends, axis=0, prepend=0)
        if not counts.sum(axis=1).all():
            raise InputError(
                f"the data has too few examples to imitate {self.names[counts.sum(axis=1).argmin()]!r}", "sizes"
            )
        chosen = np.concatenate([own[:end] for own, end in zip(by_class, ends[-1], strict=True)])
        return Holdings.of(chosen, np.tile(np.arange(len(counts)), len(held)).repeat(counts.T.ravel()), len(counts))

    def _shares(self, site: str, usual: Array, dataset: Dataset) -> Array:
        given = self.prevalences.get(site, tuple(usual))
        shares = np.array(given if isinstance(given, tuple) else (1 - given, given))
        if len(shares) != len(usual) or abs(shares.sum() - 1) > 0.02:
            raise InputError(
                f"should give {site!r} shares of {', '.join(dataset.classes[:20])} that sum to 1", "prevalences"
            )
        return shares / shares.sum()
