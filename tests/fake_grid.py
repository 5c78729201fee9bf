"""A Flower grid without processes: each node is a function from a message to its replies."""

import itertools

import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.task_identity import TaskIdentity

import fedproof as fp

TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = 1, 1, 1


class Nodes(Grid):
    run = set_run = create_message = push_messages = pull_messages = None

    def __init__(self, nodes, arrange=list):
        self.nodes, self.arrange, self.asked = dict(zip(itertools.count(100), nodes)), arrange, []

    def get_node_ids(self):
        return list(self.nodes)

    def get_nodes(self):
        return [NodeInfo(node_id=node, name=f"n{node - 100:02}") for node in self.nodes]

    def send_and_receive(self, messages, *, timeout=None):
        messages = list(messages)
        self.asked += [[message.metadata.dst_node_id - 100 for message in messages]] * bool(messages)
        return self.arrange(
            [reply for message in messages for reply in self.nodes[message.metadata.dst_node_id](message)]
        )


def answer(message, arrays, **metrics):
    arrays = arrays if isinstance(arrays, ArrayRecord) else ArrayRecord(arrays)
    content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1} | metrics)})
    return Message(content, reply_to=message)


def linear():
    module = torch.nn.Linear(64, 10)
    torch.nn.init.zeros_(module.weight), torch.nn.init.zeros_(module.bias)
    return module


def digits(part, parts=8):
    train = fp.data.Digits().load().train
    return train.x[part::parts].flatten(1), train.y[part::parts]


def learner(x, y, **metrics):
    def train(message):
        module = linear()
        module.load_state_dict(message.content["arrays"].to_torch_state_dict())
        optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
        for _ in range(5):
            optimizer.zero_grad()
            (loss := torch.nn.functional.cross_entropy(module(x), y)).backward()
            optimizer.step()
        return [answer(message, module.state_dict(), **{"loss": loss.item()} | metrics)]

    return train


def accuracy(arrays):
    module, test = linear(), fp.data.Digits().load().test
    module.load_state_dict(arrays.to_torch_state_dict())
    return (module(test.x.flatten(1)).argmax(dim=1) == test.y).double().mean().item()
