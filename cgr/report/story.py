"""The trace of an item, as data: its question, what was written for it, and every call with how it was read."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pandas as pd
from msgspec.structs import replace

from cgr import metrics
from cgr.datasets.items import Item
from cgr.grading.scorer import Scorer
from cgr.study import Study
from cgr.study.journal import Journal
from cgr.study.manifest import Role
from cgr.study.outcomes import RULES
from cgr.study.records import Call, Program, Result, newest

# Whose replies the scorer read. Any other condition, a scaffold above all, is free to read them in its own way, so
# only its last reply is read here, and that reading is marked as unused.
READS_EVERY_REPLY = ("direct", "direct_shuffled", "cot", "self_consistency", "hints_only")
READS_LAST_REPLY = ("plan", "interleaved", "predicted")
# These take their answer from token probabilities or from a program's output, so no reading of a reply is shown.
READS_NO_REPLY = ("explain", "direct_logprob", "pot")

Reading = tuple[str | None, str]  # the answer, and the rule that found it


class Stories:
    """Reads one dataset's records once, and tells the story of any of its items."""

    def __init__(
        self,
        study: Study,
        dataset: str,
        results: pd.DataFrame,
        evidence: dict[tuple[Any, ...], dict[str, str]],
        journal: Callable[[Role, str], Journal],
    ) -> None:
        self._study = study
        self._dataset = dataset
        self._evidence = evidence
        self._scorer = Scorer()
        self._items = study.items(dataset)
        self._rows = cache(partial(study.results, dataset))
        self._generated = cache(lambda generator: study.generated(dataset, generator, self._items))
        self._journal = journal
        self._explained = _explained(results)

    def of_item(self, item_id: str, units: list[Any]) -> dict[str, Any]:
        """`units` are rows of `Traces.units`."""
        item = self._items[item_id]
        choices = item.choices
        read = cache(lambda text, cut_off: self._scorer.extract(text, item.question, choices, cut_off))
        written = []
        for generator, repeat in sorted({(unit.generator, unit.repeat) for unit in units}):
            records = [
                self._generated(generator).get((kind, item_id, repeat)) for kind in ("program", "plan", "answer")
            ]
            written += [self._work(record) for record in records if record]
        return {
            "dataset": self._dataset,
            "item": item,
            "redacted": self._study.redacted(self._dataset),
            "written": written,
            "units": [self._unit(unit, item, read) for unit in units],
        }

    def _work(self, record: Program) -> dict[str, Any]:
        calls = self._journal("generator", record.generator).get_all(record.keys) if record.keys else []
        evidence = {}
        if record.kind == "program":
            evidence = self._evidence.get((self._dataset, record.item_id, record.generator, record.repeat), {})
        return {"record": replace(record, keys=[]), "calls": list(map(_shown, calls)), "evidence": evidence}

    def _unit(self, unit: Any, item: Item, read: Callable[[str, bool], Reading]) -> dict[str, Any]:
        parts, call_types = self._explained.get((unit.generator, unit.solver, item.id, unit.repeat), (None, []))
        conditions = []
        for name in unit.answers:
            row = newest(self._rows(unit.solver), item.id, unit.repeat, name, unit.generator)
            if row is None:  # a run that is still going has replaced it
                continue
            calls = self._calls(row, item, read)
            if name == "assisted" and len(call_types) == len(calls):
                calls = [call and call | {"type": kind} for call, kind in zip(calls, call_types, strict=True)]
            same_rules = row.scorer == str(RULES)
            conditions.append({"result": replace(row, keys=[]), "calls": calls, "same_rules": same_rules})
        place = {"solver": unit.solver, "generator": unit.generator, "repeat": unit.repeat}
        return place | {"conditions": conditions, "parts": parts}

    def _calls(self, row: Result, item: Item, read: Callable[[str, bool], Reading]) -> list[dict[str, Any] | None]:
        calls = self._journal("solver", row.solver).get_all(row.keys)
        replies = [
            (key, call) for key, call in zip(row.keys, calls, strict=True) if call and "code" not in call.request
        ]
        if row.condition in READS_NO_REPLY:
            replies = []
        elif row.condition not in READS_EVERY_REPLY:
            replies = replies[-1:]

        readings = {}
        for key, call in replies:
            reading: Reading
            if row.condition in ("direct", "cot") and row.scorer == str(RULES) and row.rule and key == row.keys[-1]:
                reading = row.answer, row.rule  # the run has read it already
            elif row.condition == "direct_shuffled":
                reading = self._scorer.extract(
                    call.reply.text, item.question, _as_asked(item, call), call.reply.cut_off
                )
            else:
                reading = read(call.reply.text, call.reply.cut_off)
            used = row.condition in READS_EVERY_REPLY or (
                row.condition in READS_LAST_REPLY and reading[0] == row.answer
            )
            readings[key] = {"read": reading, "read_used": used}
        return [_shown(call, **readings.get(key, {})) for key, call in zip(row.keys, calls, strict=True)]


def _shown(call: Call | None, **reading: Any) -> dict[str, Any] | None:
    """None for a call that the journal has lost."""
    if call is None:
        return None
    return {"request": call.request, "reply": call.reply, **reading}


def _explained(results: pd.DataFrame) -> dict[tuple[Any, ...], tuple[dict[str, float], list[str]]]:
    """The parts of the gain, and the type of each call of the scaffold, by generator, solver, item and repeat."""
    found = {}
    explain = results[results["condition"] == "explain"]
    for generator, rows in explain.groupby("generator"):
        unit = ["solver", "item_id", "repeat"]
        parts = metrics.item_parts(results[results["generator"] == generator])
        parts = parts.merge(rows.reindex(columns=[*unit, "call_types"]), on=unit)
        for row in parts.to_dict("records"):
            call_types = row["call_types"].split(",") if isinstance(row["call_types"], str) else []
            points = {part: row[part] for part in metrics.PARTS}
            found[generator, row["solver"], row["item_id"], row["repeat"]] = points, call_types
    return found


def _as_asked(item: Item, call: Call) -> dict[str, str]:
    """The item's options in the order of the prompt, whose letters the reply uses."""
    prompt = call.request["messages"][-1]["content"]
    options = {}
    for letter in item.option_ids:
        listed = [text for text in item.options if f"{letter}. {text}" in prompt]
        options[letter] = max(listed, key=len, default="")
    return options
