"""`python -m benchmarks [SECTION ...]` prints each ratio beside its target."""

import argparse

import torch

from . import adversarial, commands, damage, flower, limits, modules, rounds, rules, scale, studies

SECTIONS = {
    "rounds": rounds.fedsgd,
    "local": rounds.local_training,
    "adversarial": adversarial.rounds,
    "rules": rules.alone,
    "more-rules": rules.more,
    "damage": damage.searched_alie,
    "evaluation": modules.evaluation,
    "modules": modules.own_modules,
    "startup": scale.startup,
    "commands": commands.whole_commands,
    "clients": scale.many_clients,
    "gossip": scale.gossip,
    "memory": scale.memory,
    "overhead": studies.overhead,
    "large": studies.large_model,
    "cluster": studies.cluster,
    "flower": flower.aggregation,
    "limits": limits.machine,
}

if __name__ == "__main__":  # Dask's workers import this module again
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; default: all")
    chosen = parser.parse_args().sections or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section is called {min(unknown)!r}")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    for name in chosen:
        print(f"\n## {name}: {SECTIONS[name].__doc__}\n")
        SECTIONS[name]()
