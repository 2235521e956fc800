"""What a study shows, in a few plain sentences and one small table. The terminal, notebook and report all use these."""

from dataclasses import dataclass, replace

import pandas as pd

from cgr import metrics
from cgr.common.validation import check_names
from cgr.conditions.mathcoder import BLOCK_TOKENS
from cgr.metrics.budget import mean_spending
from cgr.metrics.comparison import contrast
from cgr.metrics.intervals import weights_of
from cgr.metrics.order import MATHS, rivals_in
from cgr.metrics.pairing import ITEM, distinct, in_pairs, is_pilot, join, pair_means, pair_up, shots_note, variants_in
from cgr.report import caveats, tables
from cgr.report.caveats import listing, some_solvers
from cgr.report.names import Names, display_names, one_line
from cgr.study.folder import Study
from cgr.study.outcomes import PROGRAM_FAILURES, UNSCORED
from cgr.study.results import NO_GENERATOR

MAX_WORDS = 299
NO_RESULTS = "The study has no results yet, so there is nothing to report. Run it, or run it again."
_UNITS = "Accuracy is in percent, differences in points, 95% intervals in brackets; n counts items."


@dataclass(frozen=True)
class Findings:
    """One generator's findings. `table` holds text cells, and `legend` says how to read them."""

    study: str
    generator: str
    title: str
    sentences: list[str]
    table: pd.DataFrame
    legend: str

    def __str__(self) -> str:
        table = [] if self.table.empty else [f"{tables.as_text(self.table)}\n{self.legend}"]
        return "\n\n".join([self.title, "\n".join(self.sentences), *table])


def of_study(
    study: Study, results: pd.DataFrame, flags: pd.DataFrame | None = None, generator: str | None = None
) -> list[Findings]:
    """The findings of each generator, the main one first, or of the one named. `flags` are those of the audit."""
    chosen = generators_in(results, generator)
    return [_of_generator(study, results[results["generator"] == name], flags) for name in chosen]


def as_text(findings: list[Findings]) -> str:
    return "\n\n\n".join(map(str, findings)) or NO_RESULTS


def generators_in(results: pd.DataFrame, only: str | None = None) -> list[str]:
    """The generators that have results, the one with the most assisted rows first and "none" last; or `only` one."""
    if only is not None:
        check_names([str(only)], distinct(results, "generator"), "generator")
        return [str(only)]
    sizes = results["generator"][results["condition"] == "assisted"].value_counts()
    return sorted(distinct(results, "generator"), key=lambda name: (name == NO_GENERATOR, -sizes.get(name, 0)))


def generator_name(study: Study, generator: str) -> str:
    """Its display name, marked if its programs were recorded elsewhere."""
    name = display_names(study.path)[generator]
    return f"{name} (recorded)" if _origin(study, generator) == "recorded" else name


def context(study: Study, results: pd.DataFrame) -> str:
    """What must be said wherever one generator's results appear: whose they are, the token caps, and what is amiss."""
    if results.empty:
        return NO_RESULTS
    names = display_names(study.path)
    in_blocks = results["condition"].isin(["interleaved", "predicted"]).any()
    solvers_by_cap: dict[str, list[str]] = {}
    for solver in metrics.solvers_in(results):
        cap = _token_cap(study.manifest.solvers[solver].settings, in_blocks)
        solvers_by_cap.setdefault(cap, []).append(names[solver])
    caps = list(solvers_by_cap)
    if len(caps) > 1:
        caps = [f"{cap} ({', '.join(solvers)})" for cap, solvers in solvers_by_cap.items()]
    source = _source(study, generators_in(results)[0])
    return join(f"{source}.", f"Solver replies are capped at {'; '.join(caps)}.", *_state(results))


def _origin(study: Study, generator: str) -> str:
    label = study.manifest.generators.get(generator)
    return label.origin if label else ""


def _source(study: Study, generator: str) -> str:
    if generator == NO_GENERATOR:
        return "No generator"
    return f"{'Scaffold' if _origin(study, generator) == 'own' else 'Generator'}: {generator_name(study, generator)}"


def _token_cap(settings: dict, in_blocks: bool) -> str:
    most = settings.get("max_tokens")
    cap = f"{most} tokens" if most else "the server's default"
    if settings.get("cot_tokens"):
        return f"{cap}, {settings['cot_tokens']} when reasoning"
    if in_blocks and not settings.get("thinking") and not 0 < (most or 0) <= BLOCK_TOKENS:
        return f"{cap}, {BLOCK_TOKENS} a block of an interleaved solution"
    return cap


def _state(results: pd.DataFrame) -> list[str]:
    """What is amiss with the study as a whole."""
    said = []
    if unfinished := results.attrs.get("unfinished"):
        have = "unit has" if unfinished == 1 else "units have"
        said.append(f"The study is incomplete: {unfinished:,} {have} no score. Run it again.")
    if results.attrs.get("older_rules"):
        said.append("The study was scored by older rules: `cgr.rescore(output_dir)` updates it with no model call.")
    return said


def _of_generator(study: Study, results: pd.DataFrame, flags: pd.DataFrame | None) -> Findings:
    names = display_names(study.path)
    generator = str(results["generator"].iloc[0])
    gain = metrics.headline(results)
    if gain.n:
        pairs = pair_means(pair_up(results, ["direct", "assisted"]).scores).index
        averaged = results[in_pairs(results, pairs)]
        by_solver = _gains_by_solver(results, averaged)
        own = _origin(study, generator) == "own"
        sentences = [
            _gain_sentence(gain, averaged, own, names),
            _solvers_sentence(by_solver, names),
            metrics.attribute(results).sentence,
            _rivals_sentence(by_solver, names),
        ]
        table = _gain_table(by_solver, names)
    else:
        averaged = metrics.without_variants(results)
        sentences = _without_gain(results, names)
        table = _accuracy_table(results, names)
    findings = Findings(
        study=study.name,
        generator=generator,
        title=one_line(f"Study: {study.name}. {_source(study, generator)}."),
        sentences=[sentence for sentence in sentences if sentence],
        table=table,
        legend=_UNITS,
    )
    return _fitted(findings, caveats.heaviest_first(averaged, gain, flags, names), _notices(study, results, names))


def _fitted(findings: Findings, doubts: list[str], notices: list[str]) -> Findings:
    """With two caveats and the whole table if the words allow it. The second caveat goes first, then the last rows."""
    rows = len(findings.table)
    for shown, count in [(rows, 2), *((shown, 1) for shown in range(min(rows, 60), -1, -1))]:
        sentences = [*findings.sentences, *(f"Caveat: {doubt}" for doubt in doubts[:count]), *notices]
        more = f"audit.ipynb has the other {rows - shown} rows." if shown < rows else ""
        fitted = replace(
            findings,
            sentences=list(map(one_line, sentences)),
            table=findings.table.head(shown),
            legend=join(findings.legend, more),
        )
        if len(str(fitted).split()) <= MAX_WORDS:
            break
    return fitted


def _notices(study: Study, results: pd.DataFrame, names: Names) -> list[str]:
    """What the means leave out. Unlike a caveat, a notice is always stated."""
    said = _state(results)
    unscored = len(results.loc[results["outcome"].isin(UNSCORED), ITEM].drop_duplicates())
    if unscored and not results.attrs.get("unfinished"):
        said.append(f"Items with an unscored answer (n = {unscored:,}) are left out of its comparisons.")
    compared = ["assisted"] if "assisted" in metrics.in_order(results) else metrics.in_order(results)
    generators = distinct(results, "generator")
    stopped = {run.solver: run.stopped for run in study.manifest.runs if run.stopped and run.generator in generators}
    if len(stopped) == 1:
        said += [f"{names[solver]}: {reason}" for solver, reason in stopped.items()]
    elif stopped:
        said.append(f"`precision` decided how many items {len(stopped)} solvers answered.")
    if variants_in(results, results[results["condition"].isin(compared)]):
        said.append("Variants of a model enter no mean.")
    pilot = is_pilot(results)
    if pilot.any() and not pilot.all():
        said.append(
            f"The pilot ({', '.join(names[name] for name in distinct(results[pilot], 'dataset'))}) is left out."
        )
    return [notice for notice in [*said, shots_note(results)] if notice]


@dataclass(frozen=True)
class _SolverGain:
    solver: str
    averaged: bool  # False for a variant, which has a row and enters no mean
    gain: metrics.Comparison
    closest_rival: metrics.Comparison | None  # the one over which assisted has the least certain lead
    rival_is_cheaper: bool


def _gains_by_solver(results: pd.DataFrame, averaged: pd.DataFrame) -> list[_SolverGain]:
    if not is_pilot(averaged).any():
        results = results[~is_pilot(results)]
    found = []
    for solver in metrics.solvers_in(results):
        rows = results[results["solver"] == solver]
        gain = metrics.headline(rows)
        if not gain.n:
            continue
        pairings = {rival: pair_up(rows, [rival, "assisted"]) for rival in rivals_in(rows)}
        leads = [contrast(paired, "assisted", rival) for rival, paired in pairings.items()]
        closest = min((lead for lead in leads if lead.n), key=lambda lead: lead.low or 0, default=None)
        cheaper = False
        if closest:
            paired = pairings[closest.second]
            theirs, ours = (mean_spending(paired, name, weights_of(paired.scores)) for name in paired.scores)
            cheaper = theirs["tokens"] < ours["tokens"]
        found.append(_SolverGain(solver, solver in distinct(averaged, "solver"), gain, closest, cheaper))
    return found


def _gain_sentence(gain: metrics.Comparison, averaged: pd.DataFrame, own: bool, names: Names) -> str:
    assert gain.low is not None and gain.high is not None
    failed = averaged["outcome"][averaged["condition"] == "assisted"].isin(PROGRAM_FAILURES).mean()
    if failed > 0.5:
        verdict = "Most scaffold runs failed, so this says little about the method"
    elif gain.low > 0:
        verdict = "The scaffold raises accuracy" if own else "Scaffolds raise accuracy"
    elif gain.high < 0:
        verdict = "The scaffold lowers accuracy" if own else "Scaffolds lower accuracy"
    else:
        verdict = "There is no clear gain or loss"
    program = "your Python program" if own else "a Python program that the generator wrote for the question"
    return (
        f"{verdict}: {gain.estimate}, from {gain.direct:.1f}% when the solver is asked directly to "
        f'{gain.assisted:.1f}% "assisted", that is, asked by {program} (the scaffold). {_scope(averaged, names)}'
    )


def _scope(rows: pd.DataFrame, names: Names) -> str:
    parts = []
    for column in ("solver", "dataset"):
        labels = distinct(rows, column)
        parts.append(names[labels[0]] if len(labels) == 1 else f"{len(labels)} {column}s")
    return f"That is for {parts[0]} on {parts[1]}."


def _solvers_sentence(by_solver: list[_SolverGain], names: Names) -> str:
    """A mean over unlike solvers misleads, so each one's gain follows it at once."""
    gains = {one.solver: one.gain.gain or 0 for one in by_solver if one.averaged}
    if len(gains) == 1:
        return ""
    said = {solver: f"{gain:+z.1f} for {names[solver]}" for solver, gain in gains.items()}
    if len(gains) <= 3:
        return f"The gain is {listing(list(said.values()))}."
    ranked = sorted(gains, key=gains.__getitem__)
    return f"The gain runs from {said[ranked[0]]} to {said[ranked[-1]]}."


def _rivals_sentence(by_solver: list[_SolverGain], names: Names) -> str:
    averaged = [one for one in by_solver if one.averaged]
    verdicts: dict[str, list[_SolverGain]] = {"loses to": [], "is not clearly better than": [], "beats": []}
    for one in averaged:
        lead = one.closest_rival
        if lead is None or lead.low is None or lead.high is None:
            continue
        if lead.high < 0:
            verdicts["loses to"].append(one)
        elif lead.low > 0:
            verdicts["beats"].append(one)
        else:
            verdicts["is not clearly better than"].append(one)
    clauses: list[str] = []
    for verdict, members in verdicts.items():
        if members:
            rival = "every rival that was run" if verdict == "beats" else _a_rival(members)
            clause = f"{'it' if clauses else 'assisted'} {verdict} {rival}"
            if len(averaged) > 1:
                solvers = some_solvers([one.solver for one in members], len(averaged), names)
                if verdict.startswith("is not") and len(members) == len(averaged):
                    solvers = "any solver"
                clause += f" for {solvers}"
            clauses.append(clause)
    if not clauses:
        return "No rival that needs no generator was run: add `cot` or `self_consistency` to see if one does as well."
    return f"Against methods that need no generator, {'; '.join(clauses)}."


def _a_rival(members: list[_SolverGain]) -> str:
    words = "a cheaper rival" if all(one.rival_is_cheaper for one in members) else "a rival"
    rivals = sorted({f"`{one.closest_rival.second}`" for one in members if one.closest_rival})
    return f"{words} ({' or '.join(rivals)})" if len(rivals) <= 2 else words


def _difference(found: metrics.Comparison) -> str:
    return str(found.estimate).replace(" points", "")


def _gain_table(by_solver: list[_SolverGain], names: Names) -> pd.DataFrame:
    rows = []
    for one in by_solver:
        row = {
            "solver": names[one.solver] if one.averaged else f"{names[one.solver]} (variant)",
            "n": f"{one.gain.n:,}",
            "direct": f"{one.gain.direct:.1f}",
            "assisted": f"{one.gain.assisted:.1f}",
            "gain": _difference(one.gain),
        }
        if one.closest_rival:
            row["closest rival"] = names[one.closest_rival.second]
            row["lead over it"] = _difference(one.closest_rival)
        rows.append(row)
    return pd.DataFrame(rows).fillna("-")


def _without_gain(results: pd.DataFrame, names: Names) -> list[str]:
    """For a study of other conditions, such as one of maths: the best one, and the paired differences."""
    conditions = metrics.in_order(results)
    baseline = metrics.baseline_of(results)
    pairs = [(name, baseline) for name in conditions if name != baseline]
    maths = [name for name in conditions if name in MATHS and name != baseline]
    pairs += [(later, earlier) for place, later in enumerate(maths) for earlier in maths[:place]]
    found = [contrast(pair_up(results, pair), *pair) for pair in pairs]
    found = [one for one in found if one.n]
    sentences = []
    if over_baseline := [one for one in found if one.second == baseline]:
        best = max(over_baseline, key=lambda one: one.gain or 0)
        if (best.low or 0) > 0:
            verdict = f"`{best.first}` beats `{baseline}`"
        else:
            verdict = f"Nothing clearly beats `{baseline}`"
            if any((one.low or 0) > 0 for one in over_baseline):
                verdict = f"`{best.first}` leads `{baseline}` most, though not clearly"
        accuracies = f"{best.first_accuracy:.1f}% against {best.second_accuracy:.1f}%"
        scope = _scope(pair_up(results, [best.first, baseline]).scores.index.to_frame(index=False), names)
        sentences.append(f"{verdict}: `{best.first}` differs by {best.estimate}, with {accuracies}. {scope}")
        others = [f"`{one.first}` minus `{one.second}` {_difference(one)}" for one in found if one is not best]
        if others:
            sentences.append(f"Other paired differences: {'; '.join(others[:6])}.")
    if not sentences or "assisted" in conditions:
        sentences.append("No item is scored under both direct and assisted, so there is no gain to report.")
    return sentences


def _accuracy_table(results: pd.DataFrame, names: Names) -> pd.DataFrame:
    """Each solver's mean over its datasets or, if there are few, each dataset."""
    by_dataset = metrics.accuracy_table(results).query("n > 0")
    table = by_dataset if len(by_dataset) <= 12 else metrics.mean_accuracy(results).query("n > 0")
    table = table.filter(["solver", "dataset", "condition", "n", "accuracy", "low", "high"])
    labels = {column: table[column].map(names) for column in ("solver", "dataset") if column in table}
    return tables.readable(table.assign(**labels))[0]
