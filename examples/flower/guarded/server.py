"""The server. Only the line that makes the strategy differs from an app without fedproof."""

import time
from pathlib import Path

import numpy as np
import torch
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from fedproof.flower import RelayStrategy, RobustStrategy

from .client import BATCH, RATE, STEPS

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config, model = context.run_config, torch.nn.Linear(64, 10)
    trusted, test = (tuple(np.load(Path(config["data"], f"{name}.npz")).values()) for name in ("trusted", "test"))
    known = {"model": model, "trusted": trusted, "training": {"lr": RATE, "steps": STEPS, "batch": BATCH}}
    if config["strategy"] == "robust":
        strategy = RobustStrategy(rule="robust", f=2, **known, out=config["out"], fraction_evaluate=0)
    elif config["strategy"] == "relay":
        strategy = RelayStrategy(patience=config["timeout"], **known, out=config["out"], fraction_evaluate=0)
    else:
        strategy = FedAvg(fraction_evaluate=0)
    while len(list(grid.get_node_ids())) < config["nodes"]:  # min_available_nodes would also wait for one that dies
        time.sleep(0.5)
    result = strategy.start(grid, ArrayRecord(model.state_dict()), config["rounds"], config["timeout"])
    model.load_state_dict(result.arrays.to_torch_state_dict())
    print(f"Test accuracy: {np.mean(model(torch.tensor(test[0])).argmax(dim=1).numpy() == test[1]):.3f}")
