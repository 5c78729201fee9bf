"""One experiment."""

from fedproof.runs.result import Result
from fedproof.runs.setup import set_up
from fedproof.runs.spec import Spec, experiment_of

from .runner import Job, Out, Runner, outliving


def run(spec: Spec, *, out: Out = None, progress: bool | None = None) -> Result:
    """Train one federation. With `out`, results go to that folder, and a finished run there is reused."""
    setup, runner = set_up(outliving(experiment_of(spec).alone(), out)), Runner(out, progress)
    (done,) = runner.run([Job({}, setup.experiment, "model" if out is None else "evidence")])
    assert done.outcome
    return runner.conclude(setup.experiment.table(), done.outcome, [done], runner.kit(done, setup))
