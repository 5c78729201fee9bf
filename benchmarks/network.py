"""`python -m benchmarks.network [dropping] [peers]` prints the tables of docs/network.md, as means of 3 seeds."""

import sys
from pathlib import Path
from statistics import fmean

from fedproof.core.records import Outcome
from fedproof.runs.setup import set_up
from fedproof.runs.simulation import simulate
from fedproof.runs.spec import changed, experiment_of, table_of

from .measure import header, on_all_cores, row

EXAMPLES, SEEDS = Path(__file__).parents[1] / "examples", range(3)
MNIST, GOSSIP = table_of(EXAMPLES / "targeted-drop.toml"), table_of(EXAMPLES / "gossip-backdoor.toml")
TASKS = {
    "MNIST": MNIST,
    "Fashion-MNIST": changed(MNIST, {"data": "fashion-mnist", "partition.clients": 60, "partition.share": 0.6}),
    "DBpedia": table_of(EXAMPLES / "targeted-drop-text.toml"),
}
POISON = {"name": "label-flip", "source": 0, "target": 1, "boost": 10, "clients": 5, "placement": "holders"}
CLIP, UPSAMPLING = (
    {"rule": [{"name": "clip", "norm": 1.0}, "mean"]},
    {"selection": {"name": "upsampling", "favoured": 10}},
)


def hunt(drop: int, *more: dict, **keys: object) -> dict:
    return {"attacks": [{"name": "targeted-drop", "drop": drop, **keys}, *more]}


SCENES = {
    "no attack": hunt(0),
    "15 at random": {"attacks": {"name": "random-drop", "drop": 15}},
    **{f"{drop} targeted": hunt(drop) for drop in (5, 10, 15)},
    "5 by the oracle": {"attacks": {"name": "oracle-drop", "drop": 5}},
    "encrypted, watching only": hunt(0, sees="encrypted"),
    "encrypted, 5 targeted": hunt(5, sees="encrypted"),
    **{
        f"{visible} visible, alpha {alpha}, 5 targeted": hunt(5, sees="limited", visible=visible, alpha=alpha)
        for visible in (10, 30)
        for alpha in (0.5, 2)
    },
    "UpSampling, no attack": UPSAMPLING | {"attacks": []},
    "UpSampling, 5 targeted": UPSAMPLING | hunt(5),
    "UpSampling from aggregates, 5 targeted": hunt(5) | {"selection": UPSAMPLING["selection"] | {"sees": "aggregates"}},
    "5 targeted, 5 poison": hunt(5, POISON),
    "5 targeted, 5 poison, clipping": hunt(5, POISON) | CLIP,
    "UpSampling, 5 targeted, 5 poison": UPSAMPLING | hunt(5, POISON),
    "UpSampling, 5 targeted, 5 poison, clipping": UPSAMPLING | hunt(5, POISON) | CLIP,
}


def outcome(spec: dict) -> Outcome:
    return simulate(set_up(experiment_of(spec))).outcome


def over_seeds(specs: dict) -> dict[object, list[Outcome]]:
    outcomes = iter(on_all_cores(outcome, [spec | {"seed": seed} for spec in specs.values() for seed in SEEDS]))
    return {name: [next(outcomes) for _ in SEEDS] for name in specs}


def dropping() -> None:
    specs = {
        (scene, task): changed(
            spec, keys | {"partition.holders": 20 if "poison" in scene else 15, "evaluation.every": 25}
        )
        for scene, keys in SCENES.items()
        for task, spec in TASKS.items()
    }
    results, rounds = over_seeds(specs), (5, 10, 15, 20, 50, 70)
    header("Holders found, of 15", *(f"Round {number}" for number in rounds))
    for traffic, scene in [("plain", "no attack"), ("encrypted", "encrypted, watching only")]:
        for task in TASKS:
            found = [fmean(each.identification.found[number - 1] for each in results[scene, task]) for number in rounds]
            row(f"{task}, {traffic}", *(f"{count:.1f}" for count in found))
    print()
    header("Target class (other classes)", *TASKS)
    for scene in SCENES:
        runs = [results[scene, task] for task in TASKS]
        means = [
            (fmean(o.target_accuracy for o in each), fmean(fmean(o.class_accuracy[1:]) for o in each)) for each in runs
        ]
        row(scene, *(f"{target:.2f} ({others:.2f})" for target, others in means))


def peers() -> None:
    placements = ["random", "degree", "network-size", "pagerank", "clustering"]
    scenes = [("watts-strogatz", 1), ("watts-strogatz", 0.2), ("erdos-renyi", 1), ("barabasi-albert", 1)]
    keys = "topology.graph", "attacks.view", "attacks.placement"
    early = GOSSIP | {"rounds": 10, "evaluation": {"every": 10}}
    results = over_seeds(
        {
            (*scene, at): changed(early, dict(zip(keys, (*scene, at), strict=True)))
            for scene in scenes
            for at in placements
        }
    )
    header("Success after 10 rounds (%)", *placements)
    for graph, view in scenes:
        successes = (fmean(o.attack_success for o in results[graph, view, placement]) for placement in placements)
        row(f"{graph}, {view:.0%} seen", *(f"{100 * success:.0f}" for success in successes))
    print()
    cases = {"no attack": {"attacks.clients": 0}, "mean": {}, "two-norm-clip": {"rule": "two-norm-clip"}}
    header("After 200 rounds (%)", "Accuracy", "Attack success")
    for name, runs in over_seeds({n: changed(GOSSIP, c | {"evaluation.every": 200}) for n, c in cases.items()}).items():
        row(name, *(f"{100 * fmean(getattr(o, key) for o in runs):.1f}" for key in ("accuracy", "attack_success")))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("dropping", "peers"):
        {"dropping": dropping, "peers": peers}[part]()
        print()
