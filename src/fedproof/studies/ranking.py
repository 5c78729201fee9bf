"""From an audit's runs to its answer."""

from itertools import groupby
from statistics import fmean

from fedproof.core.errors import InputError
from fedproof.core.own_code import name_of
from fedproof.core.records import Outcome, Run
from fedproof.core.settings import Table
from fedproof.core.summaries import HOLDS_WITHIN, AttackStanding, AuditCell, AuditSummary, SiteScore, Standing
from fedproof.rules import Pipeline
from fedproof.rules.base import Stage
from fedproof.runs.experiment import Experiment
from fedproof.runs.spec import storable
from fedproof.training import Training

from .averages import average, mean_of, spread_of
from .contest import CLEAN, Contest
from .yardstick import Yardstick


def summarize(contest: Contest, runs: list[Run], tuned: dict[str, Table] | None, rate: float | None) -> AuditSummary:
    tried = [_cell(list(group), contest.metric) for _, group in groupby(runs, key=lambda run: run.labels)]
    *cells, baseline = [_worst(list(gangs)) for _, gangs in groupby(tried, key=lambda cell: (cell.rule, cell.attack))]
    reached, first = baseline.ranked[0], runs[-1].outcome
    if reached is None or first is None:
        raise InputError(f"clean FedAvg failed, so there is nothing to compare with ({baseline.reason})")
    rows = [[cell for cell in cells if cell.rule == rule and cell.accuracy is not None] for rule in contest.ranked]
    unproven = {cell.rule for cell in tried if cell.status == "failed"}  # a cell that failed was not survived
    rows = [row for row in rows if len(row) > 1 and row[0].attack == CLEAN and row[0].rule not in unproven]
    standings = [_standing(row, Pipeline(*contest.rules[row[0].rule].rule)) for row in rows]
    ranking, needed = sorted(standings, key=lambda each: (-each.worst, -each.clean)), contest.metric.needed(first)
    candidates = [standing for standing in ranking if min(reached, standing.clean) >= needed]
    best, tied = _best([standing for standing in candidates if not standing.needs_trusted_data])
    best_of_all, tied_of_all = _best(candidates)
    return AuditSummary(
        metric=contest.metric.name,
        recommended=best,
        tied=tied,
        recommended_with_trusted_data=best_of_all,
        tied_with_trusted_data=tied_of_all,
        baseline=reached,
        baseline_needed=needed,
        clients=first.clients,
        attackers=contest.attackers,
        f=contest.f,
        seeds=contest.plan.seeds,
        deploy=_deployment(contest.rules[best]) if best else None,
        tuned=tuned,
        picked_rate=rate,
        ranking=ranking,
        attack_ranking=_attack_ranking(contest, rows),
        cells=cells,
    )


def _cell(runs: list[Run], metric: Yardstick) -> AuditCell:
    outcomes = [run.outcome for run in runs if run.outcome]
    scores = [metric.on_test(each) for each in outcomes if metric.name != "accuracy" and len(outcomes) == len(runs)]
    return AuditCell(
        **dict(average(runs)),
        **runs[0].labels,
        rounds_over_f=mean_of([outcome.rounds_over_f for outcome in outcomes]),
        updates_dropped=mean_of([outcome.updates_dropped for outcome in outcomes]),
        score=mean_of(scores),
        score_spread=spread_of(scores),
        worst_site=_worst_site(outcomes) if len(outcomes) == len(runs) and not metric.robust else None,
    )


def _worst_site(outcomes: list[Outcome]) -> SiteScore | None:
    """Of the honest ones. Clients that are drawn anew for each seed are no sites, so there it is each seed's worst."""
    by_seed = [
        {
            site: score
            for site, score in zip(each.ids, each.client_score, strict=False)
            if score is not None and site not in each.attackers
        }
        for each in outcomes
    ]
    if not all(by_seed):
        return None
    if outcomes[0].names is None:
        return SiteScore(site=None, score=fmean(min(scores.values()) for scores in by_seed))
    means = {site: fmean(scores[site] for scores in by_seed if site in scores) for site in by_seed[0]}
    return SiteScore(site=min(means, key=means.__getitem__), score=min(means.values()))


def _worst(gangs: list[AuditCell]) -> AuditCell:
    """Of one attack by different sites. A backdoor's success is that of whichever does best."""
    worst = min(
        [cell for cell in gangs if cell.status != "not applicable"] or gangs, key=lambda cell: cell.ranked[0] or 0
    )
    return worst.model_copy(update={"attack_success": _highest_success(gangs), "worst_site": _lowest_site(gangs)})


def _lowest_site(cells: list[AuditCell]) -> SiteScore | None:
    return min((cell.worst_site for cell in cells if cell.worst_site), key=lambda site: site.score, default=None)


def _highest_success(cells: list[AuditCell]) -> float | None:
    return max((cell.attack_success for cell in cells if cell.attack_success is not None), default=None)


def _standing(cells: list[AuditCell], pipeline: Pipeline) -> Standing:
    clean, worst = cells[0], min(cells, key=lambda cell: cell.ranked[0] or 0)
    return Standing(
        rule=clean.rule,
        needs_trusted_data=pipeline.needs_trusted_data,
        clean=clean.ranked[0],
        worst=worst.ranked[0],
        worst_attack=worst.attack,
        spread=worst.ranked[1],
        backdoor=_highest_success(cells),
        worst_site=_lowest_site(cells),
    )


def _attack_ranking(contest: Contest, rows: list[list[AuditCell]]) -> list[AttackStanding]:
    ranking = []
    for label, attack in contest.attacks.items():
        costs = [(row[0].ranked[0] or 0) - (c.ranked[0] or 0) for row in rows for c in row if c.attack == label]
        if costs:
            broken = sum(cost > HOLDS_WITHIN for cost in costs)
            ranking += [
                AttackStanding(attack=label, knowledge=attack.knows, cost=fmean(costs), broken=broken, rules=len(costs))
            ]
    return sorted(ranking, key=lambda standing: (standing.knowledge, -standing.cost))


def _deployment(clean: Experiment) -> str | None:
    """With the settings that were audited. A Python object appears by its name."""

    def literal(stage: Stage) -> str:
        table = stage.without("f").table(defaults=False)
        name = repr(table["name"]) if isinstance(table["name"], str) else name_of(table["name"])
        settings = "".join(f", {key!r}: {storable(value)!r}" for key, value in table.items() if key != "name")
        return f"{{'name': {name}{settings}}}" if settings else name

    if not clean.topology.selects:
        return None
    stages, asked = ", ".join(map(literal, clean.rule)), getattr(clean.topology, "per_round", None)
    rule, note = (
        stages if len(clean.rule) == 1 else f"[{stages}]",
        f"  # f is for {asked} nodes a round" if asked else "",
    )
    call = f"RobustStrategy(rule={rule}, f={Pipeline(*clean.rule).given_f}, model=model)"
    usual, given = storable(Training().table()), storable(clean.training.table())
    training = {"lr": clean.training.base_rate} | {key: given[key] for key in given if given[key] != usual.get(key)}
    recipe = f"# The nodes were audited with the training {training!a}"
    return f"from fedproof.flower import RobustStrategy\n\n{recipe}\nstrategy = {call}{note}"


def _best(ranking: list[Standing]) -> tuple[str | None, list[str]]:
    """The first rule, and those whose distance from it is within the larger of their two spreads."""
    if not ranking:
        return None, []
    best, *others = ranking
    return best.rule, [
        other.rule for other in others if best.worst - other.worst <= max(best.spread or 0, other.spread or 0)
    ]
