"""ByzFL and pfl, each driven as its own documentation does, on tensors that are already in memory."""

import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.data.dataset import Dataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Weighted
from pfl.model.pytorch import PyTorchModel
from torch import Tensor, nn

# ByzFL's own benchmark runner needs torchvision. Nothing that is timed here does.
sys.modules["byzfl.benchmark"] = sys.modules["byzfl.benchmark.benchmark"] = types.ModuleType("byzfl.benchmark")
sys.modules["byzfl.benchmark"].run_benchmark = None

import byzfl  # noqa: E402

Round = Callable[[], None]


@dataclass(frozen=True)
class Task:
    make: Callable[[], nn.Module]
    shards: list[tuple[Tensor, Tensor]]  # each client's inputs and labels
    lr: float
    batch: int = 32
    epochs: int | None = None  # None is one step
    per_round: int | None = None


class _Batches(torch.utils.data.DataLoader):
    """Slices of a client's tensors. A stock DataLoader would spend longer collating than ByzFL does training."""

    def __init__(self, x: Tensor, y: Tensor, batch: int) -> None:
        super().__init__(torch.utils.data.TensorDataset(x, y), batch)

    def __iter__(self) -> Iterator[tuple[Tensor, ...]]:
        return zip(*(tensor.split(self.batch_size) for tensor in self.dataset.tensors), strict=True)


def byzfl_round(task: Task, rule: str = "Average", attack: Callable | None = None, f: int = 0) -> Round:
    """Its attackers do not train, so an attacked round has f fewer gradients to compute than ours."""
    byzfl.fed_framework.models.benchmarked = task.make
    shared = {
        "model_name": "benchmarked", "device": "cpu", "optimizer_name": "SGD", "learning_rate": task.lr,
        "weight_decay": 0.0, "milestones": [], "learning_rate_decay": 1.0,
    }  # fmt: skip
    own = {"loss_name": "CrossEntropyLoss", "LabelFlipping": False, "nb_labels": 10, "momentum": 0.0}
    clients = [
        byzfl.Client(
            shared | own | {"training_dataloader": _Batches(x, y, task.batch), "store_per_client_metrics": False}
        )
        for x, y in task.shards[f:]
    ]
    defence = {"aggregator_info": {"name": rule, "parameters": {"f": f}}, "pre_agg_list": []}
    server = byzfl.Server(shared | defence | {"test_loader": _Batches(*task.shards[0], task.batch)})

    def play() -> None:
        state = server.get_dict_parameters()
        chosen = np.random.choice(clients, task.per_round, replace=False) if task.per_round else clients
        sent = []
        for client in chosen:
            client.set_model_state(state)
            if task.epochs:
                client.compute_model_update(task.epochs * len(client.training_dataloader))
                sent.append(client.get_flat_parameters())
            else:
                client.compute_gradients()
                sent.append(client.get_flat_gradients())
        sent += [attack(sent)] * f if attack else []
        (server.update_model_with_weights if task.epochs else server.update_model_with_gradients)(sent)

    return play


class _WithLoss(nn.Sequential):
    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self(x), y)

    def metrics(self, x: Tensor, y: Tensor) -> dict:
        return {"examples": Weighted.from_unweighted(len(y))}


def pfl_round(task: Task) -> Round:
    """FedAvg. pfl has no robust rules and no attacks."""
    module = _WithLoss(task.make())
    model = PyTorchModel(module, torch.optim.SGD, torch.optim.SGD(module.parameters(), lr=1.0))
    sampler = get_user_sampler("minimize_reuse", list(range(len(task.shards))))
    backend = SimulatedBackend(FederatedDataset(lambda client: Dataset(task.shards[client]), sampler), None)
    recipe = NNTrainHyperParams(
        local_learning_rate=task.lr,
        local_batch_size=task.batch,
        local_num_epochs=task.epochs,
        local_num_steps=None if task.epochs else 1,
    )
    algorithm, done = FederatedAveraging(), 0

    def play() -> None:
        nonlocal done
        done += 1  # it goes on from where it stopped, and evaluates in the very first round only
        settings = NNAlgorithmParams(done, 10**9, task.per_round or len(task.shards), val_cohort_size=0)
        algorithm.run(settings, backend, model, recipe, send_metrics_to_platform=False)

    play()
    return play
