"""`python -m benchmarks.kills` stops runs at 51 random moments, and compares their folders with undisturbed ones."""

import os
import random
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import fedproof as fp

from .measure import header, row

BASE = {"data": "digits", "rounds": 60, "partition": {"clients": 8}, "training": {"optimizer": "adam", "steps": 2}}
SPECS = {
    "star": BASE | {"rule": "foolsgold", "attacks": "poisonedfl", "topology": {"server_optimizer": "adam"}},
    "relay": BASE | {"topology": "relay", "attacks": ["replay", "free-rider"]},
    "gossip": BASE | {"topology": "gossip", "rule": "centered-clipping", "attacks": "mimic"},
}
STOPS = 17


def contents(folder: Path) -> dict[Path, bytes]:
    files = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def finishes(spec: dict, out: Path, seconds: float, how: signal.Signals) -> bool:
    """A fork starts at once, so the signal falls into the run and its writing, not into Python's imports."""
    if (child := os.fork()) == 0:
        with suppress(KeyboardInterrupt):
            fp.run(spec, out=out)
            os._exit(0)
        os._exit(130)
    time.sleep(seconds)
    os.kill(child, how)
    return os.waitpid(child, 0)[1] == 0


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)  # threads do not survive a fork
    os.environ["FEDPROOF_CHECKPOINT_SECONDS"], sys.stderr, draws = "0", open(os.devnull, "w"), random.Random(0)  # noqa: PTH123, SIM115
    header("Topology", "Stops", "Runs", "Identical")
    for name, spec in SPECS.items():
        with tempfile.TemporaryDirectory() as home:
            fp.run(spec, out=Path(home, "warm"))
            start, stops, same = time.perf_counter(), 0, []
            fp.run(spec, out=Path(home, "whole"))
            length = time.perf_counter() - start
            while stops < STOPS:
                out = Path(home, str(len(same)))
                while stops < STOPS and not finishes(
                    spec, out, draws.uniform(0, length / 2), signal.SIGINT if stops % 4 == 3 else signal.SIGKILL
                ):
                    stops += 1
                fp.run(spec, out=out)
                same.append(contents(out) == contents(Path(home, "whole")))
            row(name, stops, len(same), sum(same))
