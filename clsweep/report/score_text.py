"""Scores and differences as a table's cells give them."""

from itertools import count, islice

from clsweep.report.model import Report
from clsweep.report.scores import Score
from clsweep.report.statistics import FEWEST_SEEDS, Difference

#: In place of the score of a method that cannot run.
DASH = "–"


def measured(score: Score) -> str:
    gaps = gaps_of(score)
    if score.summary is None:
        return ", ".join(gaps) or "n/a"
    text = mean_and_sd(score.summary.mean, score.summary.sd)
    if score.undefined:
        gaps.append(f"{score.undefined} n/a")
    return f"{text} (n = {score.summary.n}; {', '.join(gaps)})" if gaps else text


def gaps_of(score: Score) -> list[str]:
    return [f"{seeds} {kind}" for kind, seeds in (("failed", score.failed), ("pending", score.pending)) if seeds]


def signed(difference: Difference | None) -> str:
    if difference is None:
        return ""
    interval = difference.interval
    return f"{difference.mean:+z.2f}" + (f" [{interval[0]:+z.2f}, {interval[1]:+z.2f}]" if interval else "")


def mean_and_sd(mean: float, sd: float | None) -> str:
    return f"{mean:z.2f}" if sd is None else f"{mean:z.2f} ± {sd:.2f}"


def seed_advice(report: Report) -> str | None:
    """Why the tables have no intervals, and how to get them. None if they have seeds enough."""
    if short := [state.search for state in report.search_states if len(state.final_seeds) < FEWEST_SEEDS]:
        remedy = f"run again with --set search.final_seeds={FEWEST_SEEDS}"
        remedy = "raise the table's tune.final_seeds" if short[-1].labels else remedy
        return f"An interval needs at least {FEWEST_SEEDS} seeds: {remedy}."
    seeds = min((table.seeds for table in report.experiment.tables), key=len, default=None)
    if seeds is None or len(seeds) >= FEWEST_SEEDS:
        return None
    enough = [*seeds, *islice(count(max(seeds) + 1), FEWEST_SEEDS - len(seeds))]  # the finished runs still count
    return f'An interval needs at least {FEWEST_SEEDS} seeds: run again with --set "seeds={enough}".'
