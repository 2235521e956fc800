"""What accuracy costs: the ladder of conditions, and voting at a matched budget."""

import numpy as np
import pandas as pd

from cgr.metrics.intervals import item_interval, weights_of
from cgr.metrics.pairing import PAIR, Paired, checked, count_items, distinct, join, pair_up, tidy

# From the solver alone to the generator alone. Users' own conditions come just before `assisted`.
LADDER = ["null_random", "null_matcher", "direct", "direct_shuffled", "cot", "self_consistency", "generic"]
LADDER += ["predicted", "interleaved", "plan", "hints_only", "assisted", "generator_direct", "generator"]
VOTE = "self_consistency"


def in_order(results: pd.DataFrame) -> list[str]:
    """The results' conditions, in the ladder's order."""
    names = distinct(checked(results), "condition")
    return sorted(names, key=lambda name: LADDER.index(name) if name in LADDER else LADDER.index("assisted") - 0.5)


def ladder(results: pd.DataFrame) -> pd.DataFrame:
    """A row per condition, all on the same items: macro `accuracy` with its interval, and mean spending per item.

    Spending is `calls`, `tokens` and `cost`, each also as `generator_...` and `total_...`, where every solver is
    charged the whole program. It is missing if any row's is unknown. A condition that shares no item with the more
    widely run ones is left empty.
    """
    names, shared, rows = in_order(results), [], []
    paired, sizes = None, results["condition"].value_counts()
    if names and len((paired := pair_up(results, names)).scores):
        shared = names
    else:
        for name in sorted(names, key=lambda name: -sizes[name]):
            if len((wider := pair_up(results, [*shared, name])).scores):
                paired, shared = wider, [*shared, name]
    for name in names:
        if paired is None or name not in shared:
            rows.append({"condition": name, "n": 0, "note": "No scored item in common with the other conditions."})
            continue
        weights = weights_of(paired.scores)
        row = {"condition": name, "n": count_items(paired.scores), "note": paired.note}
        row |= item_interval(paired.scores[name], weights, least=0).named("accuracy")
        for kind in ("calls", "tokens", "cost"):
            own = weights @ (_tokens(paired, name) if kind == "tokens" else paired.column(name, kind).astype(float))
            generator = weights @ paired.column(name, f"generator_{kind}").astype(float)
            row |= {kind: own, f"generator_{kind}": generator, f"total_{kind}": own + generator}
        rows.append(row)
    spending = [who + kind for kind in ("calls", "tokens", "cost") for who in ("", "generator_", "total_")]
    return tidy(rows, ["condition", "n", "accuracy", "low", "high", *spending, "note"])


def accuracy_by_k(results: pd.DataFrame) -> pd.DataFrame:
    """Macro `accuracy` and mean `tokens` of the vote over the first `k` samples, up to the k that every item has."""
    paired = pair_up(results, [VOTE])
    right, tokens, note = _votes(paired)
    weights, n = weights_of(right), count_items(right)
    rows = [
        {"k": k, "n": n, **item_interval(right[k], weights, least=0).named("accuracy")}
        | {"tokens": weights @ tokens[k], "note": join(note, paired.note)}
        for k in right
    ]
    return tidy(rows, ["k", "n", "accuracy", "low", "high", "tokens", "note"])


def token_matched(results: pd.DataFrame) -> pd.DataFrame:
    """Assisted against the smallest vote that spends at least as many solver tokens, per pair.

    Columns: `k`, `assisted`, `vote`, their `..._tokens` and the paired gain. The last row, with dataset and solver
    "all", is the macro mean over the pairs that could be matched.
    """
    paired, rows, matched = pair_up(results, ["assisted", VOTE]), [], []
    for (dataset, solver), scores in paired.scores.groupby(PAIR):
        part = paired.where(paired.scores.index.isin(scores.index))
        right, tokens, _ = _votes(part)
        weights, spent = weights_of(scores), _tokens(part, "assisted")
        k = next((k for k in tokens if weights @ tokens[k] >= weights @ spent - 1e-9), None)
        row = {"dataset": dataset, "solver": solver, "n": count_items(scores), "k": k}
        if k is None:
            unknown = spent.isna().any() or tokens.isna().any(axis=None)
            why = "Token counts are unknown." if unknown else "No vote spends as much as assisted: raise `samples`."
            rows.append(row | {"note": why})
            continue
        both = {"assisted": scores["assisted"], "vote": right[k], "assisted_tokens": spent, "vote_tokens": tokens[k]}
        matched.append(pd.DataFrame(both))
        rows.append(row | _contest(matched[-1]) | {"note": paired.note})
    note = join(f"{len(matched)} of {len(rows)} pairs could be matched.", paired.note)
    overall = _contest(pd.concat(matched)) if matched else {"n": 0}
    rows.append({"dataset": "all", "solver": "all", **overall, "note": note})
    columns = ["n", "k", "assisted", "vote", "assisted_tokens", "vote_tokens", "gain", "low", "high", "note"]
    return tidy(rows, [*PAIR, *columns])


def _contest(units: pd.DataFrame) -> dict:
    means = weights_of(units) @ units * [100, 100, 1, 1]
    return {"n": count_items(units), **means, **item_interval(units["assisted"] - units["vote"]).named("gain")}


def _tokens(paired: Paired, condition: str) -> pd.Series:
    return (paired.column(condition, "prompt_tokens") + paired.column(condition, "completion_tokens")).astype(float)


def _votes(paired: Paired) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """Scores and tokens with a column per k. A unit that failed before its first sample is wrong at every k."""
    votes = [list(vote) if np.iterable(vote) else [] for vote in paired.column(VOTE, "by_k")]
    lengths = {len(vote) for vote in votes if vote}
    most = min(lengths, default=0)
    filled = [vote[:most] or [[0, spent]] * most for vote, spent in zip(votes, _tokens(paired, VOTE), strict=True)]
    table = np.array(filled, float).reshape(len(votes), most, 2)
    right, tokens = (pd.DataFrame(table[:, :, i], paired.scores.index, range(1, most + 1)) for i in (0, 1))
    return right, tokens, f"Some items have only {most} samples: set `samples` to go on." if len(lengths) > 1 else ""
