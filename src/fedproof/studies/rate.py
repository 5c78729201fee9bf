"""Finding a learning rate that works, for a spec that gives none."""

from dataclasses import replace

from .contest import BASELINE, CLEAN, Contest
from .runner import Runner

FIRST_RUNS = 5

_LADDER = [float(f"{digit}e{power}") for power in range(-8, 2) for digit in (1, 3)]
_AS_GOOD = 0.005


def with_a_rate(contest: Contest, runner: Runner) -> tuple[Contest, float]:
    """The smallest rate with which clean FedAvg does about its best on validation data.

    The search starts around the default, and widens while the best lies at its edge or nothing has learned.
    """
    clean, metric, scores = contest.rules[BASELINE], contest.metric, dict[int, float]()
    centre, learned = _LADDER.index(clean.training.base_rate), False
    places = list(range(centre - FIRST_RUNS // 2, centre + FIRST_RUNS // 2 + 1))
    while places:
        trials = [clean.but(training=clean.training.but(lr=_LADDER[place])) for place in places]
        runs = runner.run(
            [replace(contest.job(BASELINE, CLEAN, None, 0, each), keep=metric.validating) for each in trials]
        )
        for place, outcome in zip(places, (run.outcome for run in runs), strict=True):
            assert outcome
            scores[place] = metric.on_validation(outcome) if outcome.status == "finished" else 0
            learned |= scores[place] >= metric.needed(outcome)
        best = min(place for place, score in scores.items() if score >= max(scores.values()) - _AS_GOOD)
        lowest, highest = min(scores), max(scores)
        falling = best == lowest and scores[lowest] > scores[lowest + 1]
        places = [lowest - 1] * (falling or not learned) + [highest + 1] * (best == highest or not learned)
        places = [place for place in places if 0 <= place < len(_LADDER)]
    rate = _LADDER[best if learned else centre]
    base, *rules = (each.but(training=each.training.but(lr=rate)) for each in (contest.base, *contest.rules.values()))
    return replace(contest, base=base, rules=dict(zip(contest.rules, rules, strict=True))), rate
