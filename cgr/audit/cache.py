"""Audit every program of a study once, and keep the flags in its folder."""

import asyncio
import hashlib
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from cgr.audit.source import literal_answer
from cgr.audit.verdicts import inspect_program
from cgr.blocking import block_on
from cgr.executor import Limits, open_executor
from cgr.items import Item

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1
"""Raise it with any change that can alter a flag, so that cached flags are worked out again."""
KEY = ("dataset", "item_id", "generator", "repeat")
FLAGS = ("independent", "fallback", "leak", "computed", "literal")
Key = tuple[str, str, str, int]


class Entry(msgspec.Struct):
    dataset: str
    item_id: str
    generator: str
    repeat: int
    flags: dict[str, str]
    hash: str


def _key(record: Any) -> Key:
    return record.dataset, record.item_id, record.generator, record.repeat


def _read(text: bytes) -> dict[Key, Entry]:
    try:
        return {_key(entry): entry for entry in msgspec.json.Decoder(Entry).decode_lines(text)}
    except msgspec.DecodeError:  # only a cache
        return {}


async def _inspect_all(jobs: list[tuple[Entry, str, Item]], limits: Limits) -> None:
    waiting = iter(jobs)
    async with open_executor("auto") as executor:

        async def work() -> None:
            for entry, program, item in waiting:
                entry.flags = await inspect_program(executor, program, item.question, item.choices, limits)
                if literal_answer(program, item.choices):
                    entry.flags["literal"] = "solverLLM_answer is assigned or returned as a literal."

        await asyncio.gather(*(work() for _ in range(min(2 * (os.cpu_count() or 1), 8))))


def audit_study(output_dir: str | Path) -> "pd.DataFrame":
    """One row per program: a boolean for each flag, `audited`, and `evidence` (flag to text). Cached in audit.jsonl."""
    import pandas as pd

    from cgr.study import Study

    study, path, limits = Study(output_dir), Path(output_dir) / "audit.jsonl", Limits()
    stored = path.read_bytes() if path.exists() else b""
    cached, entries, jobs = _read(stored), [], []
    records = sorted(study.programs(), key=_key)
    items = {name: study.items(name) for name in {record.dataset for record in records} if not study.redacted(name)}
    for record in records:
        key = _key(record)
        if record.dataset not in items:
            entries.append(cached.get(key) or Entry(*key, {"unaudited": "The export holds no program."}, ""))
        elif record.program is None:
            entries.append(Entry(*key, {"unaudited": "No program was generated."}, ""))
        else:
            item = items[record.dataset][record.item_id]
            inputs = msgspec.json.encode([VERSION, record.program, item.question, item.choices, limits])
            entry = Entry(*key, {}, hashlib.sha256(inputs).hexdigest()[:16])
            if key in cached and cached[key].hash == entry.hash:
                entry = cached[key]
            else:
                jobs.append((entry, record.program, item))
            entries.append(entry)
    if jobs:
        block_on(_inspect_all(jobs, limits))
    if entries != list(cached.values()):
        draft = path.with_name(f".audit-{uuid.uuid4().hex}")
        draft.write_bytes(msgspec.json.Encoder().encode_lines(entries))
        draft.replace(path)
    rows = [(*_key(e), *(flag in e.flags for flag in FLAGS), "unaudited" not in e.flags, e.flags) for e in entries]
    frame = pd.DataFrame(rows, columns=[*KEY, *FLAGS, "audited", "evidence"])
    return frame.astype(dict.fromkeys([*FLAGS, "audited"], bool) | {"repeat": int})
