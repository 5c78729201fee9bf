"""From replies to a new model, beside Flower's own strategies."""

import logging
import os
import tracemalloc
from types import SimpleNamespace

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as theirs
from flwr.supercore.task_identity import TaskIdentity

from fedproof.flower import RobustStrategy

from .measure import calls, header, in_turn, row, times

N, F, LAYERS = 100, 20, [(1000, 784), (1000,), (200, 1000), (200,), (74, 200)]  # a million parameters
RULES = {
    "median": theirs.FedMedian,
    "trimmed-mean": lambda: theirs.FedTrimmedAvg(beta=F / N),
    "krum": lambda: theirs.Krum(num_malicious_nodes=F),
    "bulyan": lambda: theirs.Bulyan(num_malicious_nodes=F),
}


def aggregation() -> None:
    """100 nodes x 1e6 parameters: milliseconds, and peak MB beside the replies (targets 3x, 3x, 2x, 2x, and less)"""
    logging.getLogger("flwr").setLevel("ERROR")
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    header("Rule", "fedproof", "Flower", "Speed-up", "fedproof MB", "Flower MB")
    sent, *returned = (_arrays(seed) for seed in range(N + 1))
    grid = SimpleNamespace(get_node_ids=lambda: range(N), get_nodes=list)
    for rule, make in RULES.items():
        timers, peaks = {}, []
        for name, strategy in [("ours", RobustStrategy(rule, f=F, out=False)), ("theirs", make())]:
            asked = strategy.configure_train(1, sent, ConfigRecord(), grid)

            def replies(asked=asked):  # anew each time, since Flower's strategies empty them
                contents = (
                    RecordDict({"arrays": ArrayRecord(dict(arrays)), "metrics": MetricRecord({"num-examples": 1})})
                    for arrays in returned
                )
                return 1, [Message(content, reply_to=message) for content, message in zip(contents, asked, strict=True)]

            timers[name] = calls(strategy.aggregate_train, replies)
            tracemalloc.start()  # it sees NumPy's allocations, which are all of the large ones on both sides
            strategy.aggregate_train(*replies())
            peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        measured = in_turn(timers)
        row(rule, *measured.values(), times(measured["theirs"] / measured["ours"]), *peaks)


def _arrays(seed: int) -> ArrayRecord:
    random = np.random.default_rng(seed)
    return ArrayRecord(
        {str(place): Array(random.standard_normal(shape, np.float32)) for place, shape in enumerate(LAYERS)}
    )
