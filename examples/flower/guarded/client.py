"""A node. It trains in NumPy, since Flower starts a process for each message and PyTorch is slow to load."""

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

RATE, STEPS, BATCH = 0.5, 20, 32


def rehearsal(message: Message, context: Context, call_next) -> Message:
    """Only a node whose config names an attack needs fedproof."""
    if "attack" not in context.node_config:
        return call_next(message, context)
    from fedproof.flower import attack_mod

    return attack_mod()(message, context, call_next)


app = ClientApp(mods=[rehearsal])


@app.train()
def train(message: Message, context: Context) -> Message:
    with np.load(context.node_config["data"]) as data:
        x, y = data["x"], data["y"]
    weight, bias = (message.content["arrays"][name].numpy() for name in ("weight", "bias"))
    for rows in np.random.default_rng(message.content["config"]["server-round"]).integers(len(y), size=(STEPS, BATCH)):
        scores = x[rows] @ weight.T + bias
        errors = np.exp(scores - scores.max(axis=1, keepdims=True))
        errors /= errors.sum(axis=1, keepdims=True)
        errors[np.arange(BATCH), y[rows]] -= 1
        weight -= RATE * errors.T @ x[rows] / BATCH
        bias -= RATE * errors.mean(axis=0)
    arrays = ArrayRecord({"weight": Array(weight), "bias": Array(bias)})
    return Message(RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": len(y)})}), reply_to=message)
