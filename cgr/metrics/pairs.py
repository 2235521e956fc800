"""Each dataset-solver pair on its own, and where the three channels agree."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import bdtr

from cgr.metrics.intervals import item_interval, weights_of, wilson
from cgr.metrics.pairing import CHANNELS, ITEM, PAIR, channels_in, join, pair_up, shots_note, tidy


def pair_table(results: pd.DataFrame, first: str = "assisted", second: str = "direct") -> pd.DataFrame:
    """A row per pair: both accuracies and the generator's with Wilson intervals (`direct_low`, ...), the paired gain,
    items `helped` and `hurt`, McNemar's exact `p`, `p_holm`, `zero_baseline` and `below_chance` (both of `second`).

    The pilot is left out; pass its rows alone to see it.
    """
    names = channels_in(results) if {first, second} == {"direct", "assisted"} else [second, first]
    study = pair_up(results, names).rows
    shots = shots_note(study)
    rows: list[dict] = []
    for (dataset, solver), part in study.groupby(PAIR):
        paired = pair_up(part.drop(columns="shots", errors="ignore"), names)
        items = paired.scores.groupby(ITEM).mean()
        change, chance = (items[first] - items[second]).round(12), paired.column(second, "chance").mean()
        helped, hurt, baseline = int((change > 0).sum()), int((change < 0).sum()), items[second].mean()
        row = {"dataset": dataset, "solver": solver, "n": len(items), "helped": helped, "hurt": hurt}
        for name in names:
            row |= wilson(items[name].sum(), len(items)).named(name, f"{name}_")
        row |= item_interval(paired.scores[first] - paired.scores[second]).named("gain")
        row |= {"zero_baseline": bool(baseline == 0), "below_chance": bool(baseline < chance - 1e-12)}
        # The sign test on items, which is McNemar's when there is one repeat.
        row["p"] = min(1.0, 2 * bdtr(min(helped, hurt), helped + hurt, 0.5)) if len(items) else None
        rows.append(row | {"unscored": paired.unscored, "note": join(paired.note, shots)})
    tested = sorted((row for row in rows if row["n"]), key=lambda row: row["p"])
    steps = np.maximum.accumulate([row["p"] * (len(tested) - rank) for rank, row in enumerate(tested)])
    for row, adjusted in zip(tested, steps, strict=True):
        row["p_holm"] = min(1.0, adjusted)
    accuracies = [name + end for name in names for end in ("", "_low", "_high")]
    tests = ["helped", "hurt", "p", "p_holm", "zero_baseline", "below_chance", "unscored", "note"]
    return tidy(rows, [*PAIR, "n", *accuracies, "gain", "low", "high", *tests])


def regressions(results: pd.DataFrame) -> pd.DataFrame:
    """The rows of `pair_table` where assisted is below direct, worst first. `p_holm` says which are beyond noise."""
    table = pair_table(results)
    return table[table["gain"].fillna(0) < 0].sort_values("gain", kind="stable", ignore_index=True)


def overlap(results: pd.DataFrame) -> pd.DataFrame:
    """Units by which channels are right: eight rows of `direct`, `assisted`, `generator` (bool), `n` and `share`."""
    paired = pair_up(results, CHANNELS)
    right = pd.DataFrame({channel: paired.column(channel, "correct").astype(bool) for channel in CHANNELS})
    rows = []
    for pattern in product([True, False], repeat=3):
        n = int((right.to_numpy() == pattern).all(axis=1).sum())
        counts = {"n": n, "share": 100 * n / len(right) if len(right) else None, "note": paired.note}
        rows.append(dict(zip(CHANNELS, pattern, strict=True)) | counts)
    return tidy(rows, [*CHANNELS, "n", "share", "note"])


def follows_generator(results: pd.DataFrame) -> pd.DataFrame:
    """Of the `n` units where the generator gave a wrong answer, how many give the same one: `follows`, and `rate`.

    Rows: assisted, and direct for reference, since some wrong options tempt every model.
    """
    paired = pair_up(results, CHANNELS)
    answered = paired.column("generator", "outcome") == "answered"
    wrong = paired.where(answered & ~paired.column("generator", "correct").astype(bool))
    note, rows = join("" if len(wrong.scores) else "The generator gave no wrong answer here.", paired.note), []
    for name in ("assisted", "direct"):
        same = (wrong.column(name, "answer") == wrong.column("generator", "answer")).fillna(False)
        rate = item_interval(same, weights_of(same, micro=True), least=0).named("rate")
        rows.append({"condition": name, "n": len(same), "follows": int(same.sum()), **rate, "note": note})
    return tidy(rows, list(rows[0]))
