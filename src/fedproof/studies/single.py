"""One experiment."""

from fedproof.runs.result import Result
from fedproof.runs.setup import set_up
from fedproof.runs.spec import Spec, experiment_of

from .runner import Job, Out, Runner, outliving


def run(spec: Spec, *, out: Out = None, progress: bool | None = None) -> Result:
    """Train one federation. With `out`, results go to that folder, and a finished run there is reused."""
    experiment = set_up(outliving(experiment_of(spec).alone(), out)).experiment
    runner = Runner(out, progress)
    runs = runner.run([Job({}, experiment, in_full=True)])
    assert runs[0].outcome
    return runner.conclude(experiment.table(), runs[0].outcome, runs)
