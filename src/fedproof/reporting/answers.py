"""What a study found, in a few sentences. The first is the headline."""

from fedproof.core.records import AuditSummary, Outcome, Standing, Study, SweepSummary

from .words import counted, joined, percent, points, setting

_HOLDS_WITHIN = 0.10  # of FedAvg with no attack


def answer(study: Study) -> list[str]:
    match study.summary:
        case Outcome() as outcome:
            return run_answer(outcome)
        case AuditSummary() as audit:
            return _audit_answer(audit)
        case SweepSummary() as sweep:
            return _sweep_answer(sweep)


def method(study: Study) -> list[str]:
    """How the figures came about, and what is missing from them."""
    summary, lines = study.summary, []
    if isinstance(summary, AuditSummary):
        lines.append(
            f"{summary.attackers:,} of {summary.clients:,} clients attack, and rules are given f = {summary.f} unless"
            f" they set their own. Figures are test accuracy, averaged over {counted(summary.seeds, 'seed')}."
        )
        if over := max(cell.rounds_over_f or 0 for cell in summary.cells):
            lines.append(f"A round had more than f attackers up to {over:.0f} times a run.")
        if screened := list(dict.fromkeys(cell.attack for cell in summary.cells if cell.updates_dropped)):
            lines.append(
                f"Under {joined(screened)}, screening dropped updates that were not finite before a rule saw them."
            )
    lines += [f"Not applicable: {reason}." for reason in dict.fromkeys(run.reason for run in study.runs if run.reason)]
    paths = dict.fromkeys(
        (run.outcome.engine, run.outcome.device, run.outcome.engine_reason) for run in study.runs if run.outcome
    )
    return lines + [f"Trained on the {engine} path ({device}): {reason}." for engine, device, reason in paths]


def run_answer(outcome: Outcome) -> list[str]:
    rounds, f = outcome.curve[-1].round, "" if outcome.f is None else f" (f = {outcome.f})"
    start = "The run diverged. " if outcome.status == "diverged" else ""
    attackers = len(outcome.attackers) or "none"
    lines = [
        f"{start}Accuracy is {percent(outcome.accuracy)} after {counted(rounds, 'round')}.",
        f"The rule was {outcome.rule}{f}, and {attackers} of {counted(outcome.clients, 'client')} attacked.",
    ]
    if outcome.rounds_over_f:
        lines.append(f"There were more than f attackers in {counted(outcome.rounds_over_f, 'round')}.")
    if outcome.updates_dropped:
        lines.append(f"Screening dropped {counted(outcome.updates_dropped, 'update')} for not being finite.")
    if outcome.rounds_skipped:
        lines.append(
            f"In {counted(outcome.rounds_skipped, 'round')} too few updates were left, so the model stayed as it was."
        )
    return lines


def _audit_answer(audit: AuditSummary) -> list[str]:
    if audit.baseline < audit.baseline_needed:
        return [
            "No rule is recommended: the clean baseline did not learn.",
            f"FedAvg with no attack reached {percent(audit.baseline)}, and {percent(audit.baseline_needed)} is"
            " needed to be clearly better than guessing the commonest class. Change training.lr or raise rounds,"
            " and audit again.",
        ]
    if audit.recommended_with_trusted_data is None:
        cause = "none learned even without an attack" if audit.ranking else "no rule and attack both apply at this size"
        return [f"No rule is recommended: {cause}."]
    standings = {standing.rule: standing for standing in audit.ranking}
    overall, plain = standings[audit.recommended_with_trusted_data], standings.get(audit.recommended or "")
    lines = [_headline(overall, plain, audit.baseline), f"FedAvg with no attack reaches {percent(audit.baseline)}."]
    if plain:
        lines.append(f"Without trusted data on the server: {_verdict(plain, audit.tied, audit.baseline)}")
    if overall.needs_trusted_data:
        lines.append(f"With trusted data: {_verdict(overall, audit.tied_with_trusted_data, audit.baseline)}")
    elif trusting := next((standing for standing in audit.ranking if standing.needs_trusted_data), None):
        lines.append(f"Trusted data does not help here: {trusting.rule} keeps {percent(trusting.worst)} at worst.")
    if audit.seeds == 1:
        lines.append("One seed can't show which differences are chance. Raise audit.seeds to find ties.")
    return lines


def _headline(overall: Standing, plain: Standing | None, baseline: float) -> str:
    def holds(standing: Standing) -> bool:
        return baseline - standing.worst <= _HOLDS_WITHIN

    if not holds(overall):
        return f"No rule stays within {_HOLDS_WITHIN * 100:.0f} points of clean FedAvg; {overall.rule} loses least."
    if not overall.needs_trusted_data:
        return f"{overall.rule} holds best."
    if plain is None:
        return f"{overall.rule} holds best, but needs trusted data."
    return f"{overall.rule} holds best. Without trusted data, {plain.rule} {'does' if holds(plain) else 'loses least'}."


def _verdict(best: Standing, tied: list[str], baseline: float) -> str:
    def against_baseline(accuracy: float) -> str:
        return f"{points(accuracy - baseline)} {'below' if accuracy <= baseline else 'above'}"

    case = "with no attack" if best.worst_attack == "none" else f"under {best.worst_attack}"
    ties = f" Tied within the spread over seeds: {joined(tied)}." if tied else ""
    return (
        f"{best.rule} keeps {percent(best.worst)} at worst ({case}), {against_baseline(best.worst)} clean FedAvg."
        f" When nobody attacks it is {against_baseline(best.clean)}.{ties}"
    )


def _sweep_answer(sweep: SweepSummary) -> list[str]:
    rows = [row for row in sweep.rows if row.accuracy is not None]
    if not rows:
        return ["No setting applies with every seed."]
    accuracies = sorted(row.accuracy or 0 for row in rows)
    span = " to ".join(dict.fromkeys(map(percent, (accuracies[0], accuracies[-1]))))
    lines = [f"Test accuracy is {span} over {counted(len(rows), 'setting')}."]
    validated = [row for row in rows if row.validation_accuracy is not None]
    if len(validated) > 1:
        best = max(validated, key=lambda row: row.validation_accuracy or 0)
        settings = ", ".join(f"{key} = {setting(value)}" for key, value in best.settings.items())
        lines.append(f"Best on the validation set: {settings}, with {percent(best.accuracy)} on the test set.")
    return lines
