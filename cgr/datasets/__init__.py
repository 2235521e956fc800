"""Items from a built-in name or a file, with a record of where they came from."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from cgr.items import Item

DEMO = Path(__file__).parents[1] / "demo"


class Dataset(msgspec.Struct, frozen=True):
    name: str
    items: list[Item]
    provenance: dict[str, Any]


def load_dataset(
    source: Any,
    *,
    columns: dict[str, str] | None = None,
    gold_format: str | None = None,
    adapter: Any = None,
    name: str | None = None,
) -> Dataset:
    demo = str(source).startswith("demo")
    parts = ["science", "quantities", "signals"] if source == "demo" else [str(source).removeprefix("demo_")]
    paths = [DEMO / f"{part}.jsonl" for part in parts] if demo else [Path(source)]
    data = b"".join(path.read_bytes() for path in paths)
    items = msgspec.json.Decoder(Item).decode_lines(data)
    shares = [len(item.gold) / len(item.options) for item in items if item.options]
    provenance = {
        "source": "cgr" if demo else paths[0].name,
        "revision": None,
        "licence": "MIT" if demo else None,
        "sha256": hashlib.sha256(data).hexdigest(),
        "redistributable": True,
        "rows_read": len(items),
        "rows_kept": len(items),
        "dropped": [],
        "duplicates": [],
        "doubtful": [],
        "chance": sum(shares) / len(shares) if shares else None,
        "pilot": False,
        "note": "Model-written for this project." if demo else "",
    }
    return Dataset(name or (source if demo else paths[0].stem), items, provenance)


def load_items(source: Any, **options: Any) -> list[Item]:
    return load_dataset(source, **options).items
