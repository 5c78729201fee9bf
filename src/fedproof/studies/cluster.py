"""Dask, which can hand each worker a parcel exactly once, also to one that joins later."""

import logging
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from typing import Any

from fedproof.core.errors import InputError, describe, extra

from .parcels import Order, forget, labels_in, receive
from .workers import Crew

with extra("cluster"):
    import zstandard
    from distributed import Client, WorkerPlugin

_PATIENCE = 10  # seconds


class _Delivery(WorkerPlugin):
    """Dask copies it several times on the way, which costs far more than compressing it."""

    def __init__(self, digest: str, parcel: bytes) -> None:
        self.digest, self.parcel = digest, zstandard.compress(parcel, level=1)

    def setup(self, worker: Any) -> None:
        receive({self.digest: zstandard.decompress(self.parcel)})
        self.parcel = b""

    def teardown(self, worker: Any) -> None:
        forget([self.digest])


class _Dask(Crew):
    def __init__(self, client: Client) -> None:
        executor: Executor = client.get_executor(pure=False)
        super().__init__(executor)
        self._client, self.delivered = client, dict[str, str]()

    def _submit(self, order: Order, parcels: dict[str, bytes]) -> Future[Any]:
        for digest in {label.digest for label in labels_in(order.table)} - self.delivered.keys():
            self.delivered[digest] = f"fedproof-{uuid.uuid4().hex}"
            self._client.register_plugin(_Delivery(digest, self.packer.parcels[digest]), self.delivered[digest])
        return super()._submit(order, parcels)


@contextmanager
def connected(cluster: str | Client) -> Iterator[Crew]:
    """A client that the caller made stays open."""
    try:
        client = Client(cluster, timeout=_PATIENCE, set_as_default=False) if isinstance(cluster, str) else cluster
    except (OSError, ValueError, TypeError) as error:
        problem = f"no Dask scheduler answers at {cluster} ({describe(error)}); start one with `dask scheduler`"
        raise InputError(problem, "cluster") from error
    if not client.nthreads():
        logging.getLogger("fedproof").warning("The Dask scheduler has no worker yet. Waiting for one.")
    crew = _Dask(client)
    try:
        yield crew
    finally:
        with suppress(OSError, RuntimeError):  # the scheduler may be gone
            for name in crew.delivered.values():
                client.unregister_worker_plugin(name)
        if client is not cluster:
            client.close()
