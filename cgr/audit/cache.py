"""Audit every program of a study once, and keep the findings in its folder."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from cgr.audit.bench import Bench
from cgr.audit.verdicts import flags_of, guesser_lift, unquoted
from cgr.common.blocking import block_on
from cgr.common.hashing import digest
from cgr.conditions.source import literal_answer
from cgr.datasets.items import Item
from cgr.executor import Executor, Limits
from cgr.study import Study
from cgr.study.records import Program

if TYPE_CHECKING:
    import pandas as pd

VERSION = 3
"""Raise it with any change that can alter a finding, so that cached ones are worked out again."""
FILE = "audit.jsonl"
KEY = ("dataset", "item_id", "generator", "repeat")
FLAGS = ("independent", "fallback", "leak", "computed", "literal")
Key = tuple[str, str, str, int]


class Entry(msgspec.Struct):
    """What the audit found in one program."""

    dataset: str
    item_id: str
    generator: str
    repeat: int
    flags: dict[str, str]  # flag to evidence
    hash: str
    lift: float | None = None


def audit_study(output_dir: str | Path) -> "pd.DataFrame":
    """One row per program: a boolean for each flag, `audited`, `lift` and `evidence` (flag to text)."""
    import pandas as pd

    study = Study(output_dir)
    entries = audit_entries(study)
    if any(entry.hash for entry in entries) and entries != list(_cached(study).values()):
        with suppress(OSError):  # it is only a cache, and the folder may be read-only
            study.save(FILE, msgspec.json.Encoder().encode_lines(entries))
    rows = []
    for entry in entries:
        flags = [flag in entry.flags for flag in FLAGS]
        rows.append([*_key(entry), *flags, "unaudited" not in entry.flags, entry.lift, entry.flags])
    frame = pd.DataFrame(rows, columns=[*KEY, *FLAGS, "audited", "lift", "evidence"])
    return frame.astype(dict.fromkeys([*FLAGS, "audited"], bool) | {"repeat": int, "lift": float})


def audit_entries(study: Study) -> list[Entry]:
    """An entry for each program, from the study's cache where that is up to date. Nothing is written."""
    limits, cached = _limits(study), _cached(study)
    records = sorted(study.programs(), key=_key)
    items = {name: study.items(name) for name in {record.dataset for record in records} if not study.redacted(name)}
    entries, jobs = [], []
    for record in records:
        key = _key(record)
        if record.dataset not in items:
            entry = cached.get(key) or Entry(*key, {"unaudited": "The export holds no program."}, "")
        elif record.program is None:
            entry = Entry(*key, {"unaudited": "No program was generated."}, "")
        else:
            item = items[record.dataset][record.item_id]
            entry = Entry(*key, {}, digest([VERSION, record.program, item.question, item.choices, limits]))
            if key in cached and cached[key].hash == entry.hash:
                entry = cached[key]
            else:
                jobs.append((entry, record.program, item))
        entries.append(entry)
    if jobs:
        block_on(_inspect_all(jobs, limits))
    return entries


def without_quotes(entry: Entry) -> Entry:
    """The entry as a redacted export keeps it: its evidence quotes neither the item nor the program."""
    flags = {flag: unquoted(evidence) for flag, evidence in entry.flags.items()}
    return msgspec.structs.replace(entry, flags=flags, hash="")


def _key(record: Program | Entry) -> Key:
    return record.dataset, record.item_id, record.generator, record.repeat


def _cached(study: Study) -> dict[Key, Entry]:
    try:
        entries = msgspec.json.Decoder(Entry).decode_lines((study.path / FILE).read_bytes())
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
    return {_key(entry): entry for entry in entries}


def _limits(study: Study) -> Limits:
    """Never stricter than the study's own runs, or a program that ran there would go unaudited."""
    limits = dict(vars(Limits()))
    for solver in study.manifest.solvers.values():
        limits = {name: max(least, solver.settings.get(name) or 0) for name, least in limits.items()}
    return Limits(**limits)


async def _inspect_all(jobs: list[tuple[Entry, str, Item]], limits: Limits) -> None:
    waiting = iter(jobs)
    async with Executor() as executor:

        async def work() -> None:
            for entry, program, item in waiting:
                async with Bench(executor, program, item.question, item.choices, limits) as bench:
                    entry.flags = await flags_of(bench)
                    if "unaudited" not in entry.flags:
                        entry.lift = await guesser_lift(bench)
                if literal_answer(program, item.choices):
                    entry.flags["literal"] = "solverLLM_answer is assigned or returned as a literal."

        await asyncio.gather(*(work() for _ in range(min(2 * (os.cpu_count() or 1), 8))))
