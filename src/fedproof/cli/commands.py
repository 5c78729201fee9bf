"""The commands and their arguments."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

import fedproof
from fedproof.core.errors import InputError

if TYPE_CHECKING:
    from fedproof.runs.result import Result

app = App(
    name="fedproof",
    help="Shows whether federated learning survives dishonest participants.",
    version=fedproof.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)

AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON object and nothing else.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Options:
    out: Annotated[Path | None, Parameter(help="The results folder. Default: results/<spec>-<command>.")] = None
    changes: Annotated[
        list[str] | None,
        Parameter(name="--set", help="Change the spec: dotted.key=value. Repeatable.", json_list=False),
    ] = None
    cluster: Annotated[str | None, Parameter(help="The address of a Dask scheduler to run on.")] = None
    as_json: AsJson = False

    def parsed(self) -> dict[str, Any]:
        from fedproof.runs.spec import parse_change

        return dict(map(parse_change, self.changes or ()))


_NO_OPTIONS = Options()


@app.command(sort_key=0)
def audit(spec: Path | None = None, /, *, options: Options = _NO_OPTIONS) -> None:
    """Rank rules by their worst case over attacks. With no SPEC, an offline demo."""
    from fedproof.studies.audit import DEMO

    _compute(fedproof.audit, spec or DEMO, options)


@app.command(sort_key=1)
def run(spec: Path, /, *, options: Options = _NO_OPTIONS) -> None:
    """Train one federation."""
    _compute(fedproof.run, spec, options)


@app.command(sort_key=2)
def sweep(spec: Path, /, *, options: Options = _NO_OPTIONS) -> None:
    """Run the grid in the spec's [sweep] table."""
    _compute(fedproof.sweep, spec, options)


@app.command(sort_key=3)
def diagnose(source: Path, /, *, options: Options = _NO_OPTIONS) -> None:
    """Say who cheats and who merely differs. SOURCE is a spec, or the folder of a finished run."""
    if not source.is_dir():
        return _compute(fedproof.diagnose, source, options)
    if options.changes:
        raise InputError("--set needs a spec; a results folder is judged as it is")
    from fedproof.runs.folder import REPORT

    out = options.out or Path("results") / f"{source.resolve().name}-diagnose"
    _present(fedproof.diagnose(source, out=out), out / REPORT, options.as_json)


@app.command(sort_key=4)
def harmonize(spec: Path, /, *, options: Options = _NO_OPTIONS) -> None:
    """Align the parties whose inputs differ, and train again."""
    _compute(fedproof.harmonize, spec, options)


@app.command(sort_key=5)
def certify(spec: Path, /, *, options: Options = _NO_OPTIONS) -> None:
    """Train an ensemble whose predictions provably survive some malicious clients."""
    _compute(fedproof.certify, spec, options)


@app.command(sort_key=6)
def predict(
    folder: Path,
    rows: Path,
    /,
    *,
    client: Annotated[str | None, Parameter(help="Whose rows these are, if some clients were aligned.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the class of each of the ROWS, a table or an npz file, by the model or ensemble in a results FOLDER."""
    from .predictions import show

    with redirect_stdout(sys.stderr):
        result = fedproof.load(folder)
        predictions = result.predict(rows, client)
    show(predictions, result.study.summary, as_json)


@app.command(sort_key=7)
def reproduce(
    name: Annotated[str | None, Parameter(help="Left out: list the studies and their parts.")] = None,
    /,
    *,
    scale: Annotated[Literal["quick", "paper"], Parameter(help="Minutes, or the published settings.")] = "quick",
    only: Annotated[list[str] | None, Parameter(help="Run only this part. Repeatable.")] = None,
    seeds: Annotated[int | None, Parameter(help="Seeds for each part.")] = None,
    copy: Annotated[Path | None, Parameter(help="Run nothing, but copy the study's spec files to this folder.")] = None,
    options: Options = _NO_OPTIONS,
) -> None:
    """Run a published study and test its claims: ucm, fang, fltrust, ensemble, network, p2p, fat or diversity."""
    from fedproof.reproductions.plan import NAMES, Plan

    if name is None:
        plans = {plan.name: {"title": plan.title, "parts": list(plan.parts)} for plan in map(Plan.of, NAMES)}
        lines = (
            f"{key:<10} {plan['title']}\n{'':<10} Parts: {', '.join(plan['parts'])}" for key, plan in plans.items()
        )
        return print(json.dumps(plans) if options.as_json else "\n".join(lines))
    plan = Plan.of(name)
    if copy:
        if only or seeds or options.changes or options.out or options.cluster:
            raise InputError("--copy takes the published files as they are; edit the copies instead")
        files = list(map(str, plan.copy_to(copy)))
        return print(json.dumps({"files": files}) if options.as_json else "\n".join(files))
    study = partial(fedproof.reproduce, name, scale=scale, only=only or (), seeds=seeds, changes=options.parsed())
    _carry_out(study, f"{plan.name}-reproduce", options)


@app.command(sort_key=8)
def report(
    folder: Path,
    /,
    *,
    out: Annotated[Path | None, Parameter(help="A folder, or a file that ends in .html, .csv, .tex or .pdf.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a results folder and write its report again."""
    from fedproof.runs.result import report_path

    result, path = fedproof.load(folder), report_path(folder, out)
    result.export(path)
    _present(result, path, as_json)


@app.command(name="list", sort_key=9)
def catalogue(name: str | None = None, /, *, as_json: AsJson = False) -> None:
    """List what a spec can hold, or describe one NAME or kind."""
    from fedproof.runs.catalogue import entries

    from .listing import show

    found = entries(name)
    if as_json:
        print(json.dumps({"entries": [asdict(entry) for entry in found]}))
    else:
        show(found)


@app.command(sort_key=10)
def init(path: Path = Path("spec.toml"), /) -> None:
    """Write a commented spec to start from."""
    written = fedproof.init(path)
    print(f"Wrote {written}. Next: fedproof run {written}")


def _compute(study: Callable[..., "Result"], spec: Path, options: Options) -> None:
    from fedproof.runs.spec import changed, table_of
    from fedproof.studies.changes import check_effect

    table = changed(table_of(spec), changes := options.parsed())
    check_effect(changes, table, study.__name__)
    _carry_out(partial(study, table), f"{spec.stem}-{study.__name__}", options)


def _carry_out(study: Callable[..., "Result"], name: str, options: Options) -> None:
    from fedproof.runs.folder import REPORT

    out = options.out or Path("results") / name
    with redirect_stdout(sys.stderr):  # the user's own code may print
        result = study(out=out, progress=True, cluster=options.cluster)
    _present(result, out / REPORT, options.as_json)
    if result.failures:
        print(
            f"fedproof: {len(result.failures):,} of the runs failed. The same command tries them again.",
            file=sys.stderr,
        )
        sys.exit(1)


def _present(result: "Result", report: Path, as_json: bool) -> None:
    from rich.console import Console

    from fedproof.reporting.terminal import show

    if as_json:
        print(json.dumps(result.to_dict()))
    else:
        show(result.study, Console())
    print(f"\nReport: {report}", file=sys.stderr if as_json else sys.stdout)
