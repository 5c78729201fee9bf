"""Refusing a run that can't fit, before it starts."""

from pathlib import Path

import psutil
import torch
from torch import nn

from fedproof.core.errors import InputError

from .experiment import Experiment

_CONTAINER_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def free(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    limits = [text for path in _CONTAINER_LIMITS if path.exists() and (text := path.read_text().strip()).isdecimal()]
    return min([psutil.virtual_memory().available, *map(int, limits)])


def check(experiment: Experiment, module: nn.Module, clients: int, rule_size: int, device: torch.device) -> int:
    """Roughly the bytes that the run needs beside its data."""
    d = sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)
    n, recipe = experiment.topology.models_at_once(clients), experiment.training
    seen = experiment.topology.updates_a_round(clients)
    remembered = min(clients, max(n, seen) * experiment.rounds) if recipe.state == "keep" else 1
    copies = 2 if seen else 4  # without a server, every client also keeps a model
    pairwise = any(stage.compares_pairs for stage in experiment.rule)
    needs = {
        f"a round of {n:,} updates of {d:,} values; lower topology.per_round or shrink the model": (copies * n + 8)
        * d
        * 4,
        f"the distances between {rule_size:,} updates; lower topology.per_round": pairwise * 5 * rule_size**2 * 8,
        f'the optimiser state of {remembered:,} clients; set training.state = "reset"': (
            recipe.make_optimizer().vectors_kept * remembered * d * 4
        ),
        f"what the rule remembers of {clients:,} clients; use another rule": (
            any(stage.remembers_clients for stage in experiment.rule) * 2 * clients * d * 4
        ),
        f"the record of {experiment.rounds:,} rounds; lower rounds": 2 * experiment.rounds * (seen * 13 + 500),
    }
    total, available = sum(needs.values()), free(device)
    if total > available:
        raise InputError(
            f"this run needs about {total / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is free."
            f" Most of it is for {max(needs, key=needs.__getitem__)}"
        )
    return total
