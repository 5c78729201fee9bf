"""Sorting out what nodes sent. Nothing that they say is believed."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import median

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID

SECURE_AGGREGATION = "secure aggregation hides single updates, and a robust rule must see them"


@dataclass(frozen=True)
class Replies:
    """Each by the node's id."""

    contents: dict[int, RecordDict]
    absent: dict[int, str]  # why nothing came from a node that was asked
    spoilt: dict[int, str]  # why what came can't be used
    remarks: dict[int, str]

    @classmethod
    def of(cls, messages: Iterable[Message], asked: Collection[int]) -> "Replies":
        by_node, replies = defaultdict(list), cls({}, {}, {}, {})
        for message in messages:
            by_node[message.metadata.src_node_id].append(message)
        for node in sorted(by_node.keys() - {*asked, SUPERLINK_NODE_ID}):  # the link answers for nodes that are gone
            replies.remarks[node] = "it replied without being asked"
        for node in asked:
            contents = [message.content for message in by_node[node] if not message.has_error()]
            if not contents:
                errors = sorted(_error(message.error.reason) for message in by_node[node])
                replies.absent[node] = errors[0] if errors else "it did not reply in time"
            elif any(_essence(other) != _essence(contents[0]) for other in contents[1:]):
                replies.spoilt[node] = "it sent several different replies"
            else:
                replies.contents[node] = contents[0]
                replies.remarks.update({node: "it replied more than once"} if len(by_node[node]) > 1 else {})
        return replies


def only_arrays(content: RecordDict) -> ArrayRecord | None:
    return next(iter(content.array_records.values())) if len(content.array_records) == 1 else None


def median_metrics(contents: list[RecordDict], without: str) -> MetricRecord | None:
    """Each metric that most nodes report in one form, as the median of their finite values."""
    reported: dict[tuple[str, int], list[list[float]]] = defaultdict(list)
    for content in contents:
        for key, value in {
            key: value for record in content.metric_records.values() for key, value in record.items()
        }.items():
            values = value if isinstance(value, list) else [value]
            if key != without and all(abs(each) < 1e300 for each in values):
                reported[key, len(values) if isinstance(value, list) else -1].append(list(map(float, values)))
    agreed = {form: rows for form, rows in sorted(reported.items()) if 2 * len(rows) > len(contents)}
    medians = {form: [_middle(column) for column in zip(*rows, strict=True)] for form, rows in agreed.items()}
    return (
        MetricRecord({key: values if length >= 0 else values[0] for (key, length), values in medians.items()})
        if contents
        else None
    )


def has_finite_metrics(content: RecordDict) -> bool:
    values = [value for record in content.metric_records.values() for value in record.values()]
    return all(abs(each) < 1e300 for value in values for each in (value if isinstance(value, list) else [value]))


def _middle(values: tuple[float, ...]) -> float:
    """The median of two is their mean, which either could set."""
    return min(values, key=abs) if len(values) == 2 else median(values)


def _essence(content: RecordDict) -> object:
    arrays = {
        (key, name): array.data for key, record in content.array_records.items() for name, array in record.items()
    }
    return arrays, repr({key: dict(record) for key, record in content.metric_records.items()})


def _error(reason: str | None) -> str:
    """Its end, where a traceback has the cause, and without anything that a terminal would act on."""
    if "secaggplus" in (reason or ""):
        return f"it expects secure aggregation; {SECURE_AGGREGATION}"
    return "it failed: " + " ".join(
        "".join(mark if mark.isprintable() else " " for mark in (reason or "")[-400:]).split()
    )
