"""What could make a study's headline mislead. Each caveat has a weight, and the findings state the heaviest."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from cgr import metrics
from cgr.metrics.order import NULLS, rivals_in
from cgr.metrics.pairing import pair_means, pair_up, small_votes
from cgr.report.names import Names
from cgr.study.outcomes import PROGRAM_FAILURES, UNSCORED

UNREAD = {
    "truncated": "were cut off at the token cap",
    "no_answer": "held no readable answer",
    "context_overflow": "did not fit the model's context",
}
LEAST_WEIGHT = 5


class Caveat(NamedTuple):
    weight: float  # roughly, the percentage of the result that it puts in doubt
    text: str


def heaviest_first(
    results: pd.DataFrame, gain: metrics.Comparison, flags: pd.DataFrame | None, names: Names
) -> list[str]:
    """The caveats that apply to one generator's results, on the rows that enter its means."""
    scored = results[~results["outcome"].isin(UNSCORED)]
    caveats = [*_unread_replies(scored, names), *_failed_programs(scored), *_small_votes(scored)]
    caveats += [*_baseline_at_chance(results, names), *_no_solver_needed(results, names), *_handed_over(scored, flags)]
    if gain.low is not None and gain.low > 0:
        caveats += _one_dataset(results, names)
    caveats.sort(key=lambda caveat: -caveat.weight)
    return [caveat.text for caveat in caveats if caveat.weight >= LEAST_WEIGHT]


def listing(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"


def some_solvers(solvers: list[str], among: int, names: Names) -> str:
    """A few solvers by name, and more by their number."""
    if len(solvers) == among > 1:
        return "both solvers" if among == 2 else f"all {among} solvers"
    if len(solvers) > 2:
        return f"{len(solvers)} of {among} solvers"
    return listing([names[solver] for solver in solvers])


def _unread_replies(scored: pd.DataFrame, names: Names) -> Iterator[Caveat]:
    """The worst case only. It counts double in the conditions that make the headline."""
    main = [metrics.baseline_of(scored), "assisted"]
    rows = scored.loc[scored["condition"].isin([*main, *rivals_in(scored)]), ["condition", "solver", "outcome"]]
    found = []
    for condition, part in rows.groupby("condition"):
        for outcome, words in UNREAD.items():
            lost = part["outcome"] == outcome
            by_solver = lost.groupby(part["solver"]).mean()
            text = f"{lost.sum():,} of {len(lost):,} `{condition}` answers {words} and count as wrong"
            if by_solver.max() > 1.5 * lost.mean():
                text += f" ({by_solver.max():.0%} for {names[str(by_solver.idxmax())]})"
            share = max(lost.mean(), by_solver.max() / 2)
            found.append(Caveat(share * (200 if condition in main else 100), f"{text}."))
    yield from sorted(found, reverse=True)[:1]


def _failed_programs(scored: pd.DataFrame) -> Iterator[Caveat]:
    failed = scored["outcome"][scored["condition"] == "assisted"].isin(PROGRAM_FAILURES)
    if failed.any():
        text = f"In {failed.sum():,} of {len(failed):,} assisted runs the scaffold failed, which counts as wrong."
        yield Caveat(250 * failed.mean(), text)


def _small_votes(scored: pd.DataFrame) -> Iterator[Caveat]:
    small, votes = small_votes(scored)
    if small:
        text = f"The majority vote is a weak rival: {small:,} of {votes:,} votes had only one or two samples."
        yield Caveat(40 * small / votes, text)


def _baseline_at_chance(results: pd.DataFrame, names: Names) -> Iterator[Caveat]:
    """Within three points of guessing, or below it."""
    paired = pair_up(results, ["direct", "assisted"] if (results["condition"] == "assisted").any() else ["direct"])
    units = paired.scores.assign(chance=paired.column("direct", "chance").astype(float)).dropna()
    means = pair_means(units).groupby("solver").mean()
    guessing = means[means["direct"] <= means["chance"] + 0.03]
    if len(guessing):
        solvers = some_solvers([s for s in metrics.solvers_in(results) if s in guessing.index], len(means), names)
        text = f"Asked directly, {solvers} scored near or below chance ({guessing['chance'].mean():.0%})"
        yield Caveat(30 + 30 * len(guessing) / len(means), f"{text}, which is easy to beat.")


def _one_dataset(results: pd.DataFrame, names: Names) -> Iterator[Caveat]:
    """Without one dataset, less than a third of the gain is left."""
    means = pair_means(pair_up(results, ["direct", "assisted"]).scores)
    gains = 100 * (means["assisted"] - means["direct"])
    best = str(gains.groupby("dataset").sum().idxmax())
    others = gains.drop(best, level="dataset")
    if len(others) and others.mean() < gains.mean() / 3:
        text = f"The gain comes mostly from one dataset, {names[best]}: without it, it is {others.mean():+z.1f} points."
        yield Caveat(70, text)


def _no_solver_needed(results: pd.DataFrame, names: Names) -> Iterator[Caveat]:
    """Solvers whose gain a stand-in with no knowledge matches, inside the same scaffolds."""
    for null in NULLS:
        means = pair_means(pair_up(results, ["direct", "assisted", null]).scores).groupby("solver").mean()
        matched = means[(means[null] >= means["assisted"]) & (means["assisted"] > means["direct"])]
        if len(matched):
            solvers = some_solvers([s for s in metrics.solvers_in(results) if s in matched.index], len(means), names)
            text = (
                f"Inside the scaffolds, a stand-in that knows nothing (`{null}`) scores at least as high as {solvers}."
            )
            yield Caveat(30 + 30 * len(matched) / len(means), text)
            return


def _handed_over(scored: pd.DataFrame, flags: pd.DataFrame | None) -> Iterator[Caveat]:
    if flags is None or flags.empty:
        return
    key = ["dataset", "item_id", "generator", "repeat"]
    used = scored.loc[scored["condition"] == "assisted", key].drop_duplicates()
    flagged = metrics.scaffold_kinds(flags).merge(used, on=key)["flagged"]
    if flagged.any():
        text = f"{flagged.sum():,} of {len(flagged):,} scaffolds can hand over their author's answer (see the audit)."
        yield Caveat(150 * flagged.mean(), text)
