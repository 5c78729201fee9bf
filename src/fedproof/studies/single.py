"""One experiment."""

from fedproof.attacks import DataAttack
from fedproof.runs.result import Result
from fedproof.runs.setup import set_up
from fedproof.runs.spec import Spec, experiment_of

from .runner import Job, Out, Runner, outliving


def run(spec: Spec, *, out: Out = None, progress: bool | None = None) -> Result:
    """Train one federation. With `out`, results go to that folder, and a finished run there is reused."""
    setup, runner = set_up(outliving(experiment_of(spec).alone(), out)), Runner(out, progress)
    (done,) = runner.run([Job({}, setup.experiment, "model" if out is None else "evidence")])
    assert done.outcome
    outcome = done.outcome
    if outcome.attack_success is not None:  # a model may give triggered inputs the target class anyway
        idle = [
            attack.but(clients=0, sybils=0) for attack in setup.experiment.attacks if isinstance(attack, DataAttack)
        ]
        (clean,) = runner.run([Job({}, setup.experiment.but(attacks=idle))])
        outcome = outcome.model_copy(update={"clean_attack_success": clean.outcome and clean.outcome.attack_success})
    return runner.conclude(setup.experiment.table(), outcome, [done], runner.kit(done, setup))
