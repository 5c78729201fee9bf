"""One experiment."""

from fedproof.attacks import DataAttack
from fedproof.runs.result import Result
from fedproof.runs.setup import Setup, set_up
from fedproof.runs.simulation import Keep
from fedproof.runs.spec import Spec, experiment_of

from .runner import Cluster, Job, Out, Runner, outliving


def run(spec: Spec, *, out: Out = None, progress: bool | None = None, cluster: Cluster = None) -> Result:
    """Train one federation. With `out`, results go to that folder, and a finished run there is reused."""
    with Runner(out, progress, cluster) as runner:
        return _run(set_up(outliving(experiment_of(spec).alone(), out)), runner, "model" if out is None else "evidence")


def _run(setup: Setup, runner: Runner, keep: Keep) -> Result:
    (done,) = runner.run([Job({}, setup.experiment, keep)])
    assert done.outcome
    outcome = done.outcome
    if outcome.attack_success is not None:  # a model may give triggered inputs the target class anyway
        idle = [
            attack.but(clients=0, sybils=0) for attack in setup.experiment.attacks if isinstance(attack, DataAttack)
        ]
        (clean,) = runner.run([Job({}, setup.experiment.but(attacks=idle))])
        outcome = outcome.model_copy(update={"clean_attack_success": clean.outcome and clean.outcome.attack_success})
    return runner.conclude(setup.experiment.table(), outcome, [done], runner.kit(done, setup))
