"""What `predict` prints."""

import json
import sys
from collections.abc import Sequence

from fedproof.core.records import Prediction
from fedproof.core.summaries import Certification, Summary


def show(predictions: Sequence[str | Prediction], summary: Summary, as_json: bool) -> None:
    """A line for each row on stdout. What an ensemble's columns mean goes to stderr."""
    if isinstance(summary, Certification):
        sampled = (
            f"for the ideal ensemble, with confidence {100 * summary.confidence:.10g}% for all these rows together"
        )
        first = sampled if summary.kind == "sampled" else "by the method's theorem, with certainty"
        print(
            f"Each label is followed by the malicious clients that it survives: first {first}; then for the saved"
            " members against any attackers.",
            file=sys.stderr,
        )
    if as_json:
        rows = [{"label": each} if isinstance(each, str) else dict(each) for each in predictions]
        print(json.dumps({"predictions": rows}))
    else:
        print("\n".join(map(_line, predictions)))


def _line(prediction: str | Prediction) -> str:
    if isinstance(prediction, str):
        return prediction
    return "abstains" if prediction.label is None else "\t".join(str(value) for _, value in prediction)
