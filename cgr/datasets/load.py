"""Items from a built-in name, a file, a DataFrame or a list, with a record of where they came from."""

import difflib
import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from cgr.common.blocking import rare_collections
from cgr.common.errors import CgrError
from cgr.common.hashing import sha256
from cgr.common.paths import locate
from cgr.common.plugins import load_function
from cgr.common.validation import listed
from cgr.datasets.adapt import Adapter, adapt, adapt_built_in, adapt_local_copy
from cgr.datasets.collect import Outcomes, collect
from cgr.datasets.download import Unreachable, fetch
from cgr.datasets.files import SHEETS, Rows, of_one_kind, read_rows, rows_in_memory
from cgr.datasets.items import Item
from cgr.datasets.layout import parse_columns
from cgr.datasets.own import read_items
from cgr.datasets.sources import FREE_RESPONSE_SIZES, SIZES, SOURCES, recognise

DEMO_FOLDER = Path(__file__).parents[1] / "demo"
DEMOS = {"demo": ["science", "quantities", "signals"]} | {
    f"demo_{part}": [part] for part in ("science", "quantities", "signals", "word_problems")
}


class Dataset(msgspec.Struct, frozen=True):
    name: str
    items: list[Item]
    provenance: dict[str, Any]  # ready for JSON, and free of question text and of paths
    path: Path | None = None  # the user's file, if the items came from one

    def warn_of_dropped_rows(self) -> None:
        if reasons := Counter(row["reason"] for row in self.provenance["dropped"]):
            counts = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
            message = f"{self.name}: dropped {reasons.total()} of {self.provenance['rows_read']} rows: {counts}."
            warnings.warn(f"{message} notebooks/prepare.ipynb lists them.", stacklevel=3)


def load_items(source: Any, **options: Any) -> list[Item]:
    """The items of `load_dataset`, with a warning where rows were dropped."""
    dataset = load_dataset(source, **options)
    dataset.warn_of_dropped_rows()
    return dataset.items


def load_datasets(given: Any, *, assume: bool = False, **options: Any) -> list[Dataset]:
    """Load one source of `load_dataset`, or several names and paths, given as a list or as `a,b`.

    With `assume`, for a dry run, a built-in set that cannot be downloaded is taken at its published size.
    """
    if isinstance(given, str):
        several = not given.strip() or not os.path.isfile(locate(given))  # a file's name may hold a comma
    else:
        several = isinstance(given, list | tuple) and all(isinstance(one, str | os.PathLike) for one in given)
    sources = listed(given) if several else [given]
    if not sources:
        raise CgrError("`dataset` names nothing.")
    load = _load_or_assume if assume else load_dataset
    datasets = [load(source, **options) for source in sources]
    if len({dataset.name for dataset in datasets}) < len(datasets):
        raise CgrError("Two of the datasets have the same name. Rename one of the files.")
    return datasets


def load_development(source: Any, **options: Any) -> list[Item] | None:
    """A built-in dataset's own items for few-shot examples, or None if it has none or `source` is no built-in name."""
    name = _built_in(source, DEMOS | SOURCES) if isinstance(source, str) else None
    if name in DEMOS:
        files = [DEMO_FOLDER / "development" / f"{part}.jsonl" for part in DEMOS[name]]
        paths = [path for path in files if path.exists()]
    elif name in SOURCES and SOURCES[name].development:
        paths = fetch(name, msgspec.structs.replace(SOURCES[name], files=SOURCES[name].development))
    else:
        paths = []
    return _load(source, name, paths, **options).items if paths else None


def load_dataset(
    source: Any,
    *,
    columns: dict[str, Any] | None = None,
    gold_format: str | None = None,
    adapter: Adapter | str | None = None,
    name: str | None = None,
) -> Dataset:
    """Load a built-in name, a path, a DataFrame, or a list of items or rows.

    `columns` maps a role (question, options, answer, id) to your column, and `gold_format` settles an ambiguous gold.
    Built-in datasets need neither and ignore both. `adapter` turns a row into an item: a function,
    `file.py:function`, or the name of a built-in dataset.
    """
    built_in, paths = _locate(source)
    return _load(source, built_in, paths, columns=columns, gold_format=gold_format, adapter=adapter, name=name)


def _load(
    source: Any,
    built_in: str | None,
    paths: list[Path],
    *,
    columns: dict[str, Any] | None = None,
    gold_format: str | None = None,
    adapter: Adapter | str | None = None,
    name: str | None = None,
) -> Dataset:
    mapped = parse_columns(columns)
    function, shape = _find_adapter(adapter)
    if built_in:
        mapped, gold_format = {}, None
    label = built_in or _label(source, paths)
    try:
        files = [read_rows(path, mapped, bool(adapter or built_in), float if function else str) for path in paths]
        rows = _joined(files) if files else rows_in_memory(source)
        first, rows = _peek(of_one_kind(rows))
        forced = shape is not None
        if not forced and not isinstance(first, Item):
            shape = built_in if built_in in SOURCES else recognise(label, first)
        outcomes: Outcomes
        unused: list[str] = []
        with rare_collections():
            if isinstance(first, Item):
                outcomes, shape = adapt(rows, lambda item: item), None
            elif function:
                outcomes = adapt(rows, function)
            elif shape and built_in:
                outcomes = adapt_built_in(rows, shape)
            elif shape and (forced or not mapped):
                outcomes, unused = adapt_local_copy(rows, shape)
            else:
                outcomes, unused = read_items(rows, mapped, gold_format, sheet=label.lower().endswith(SHEETS))
            items, account = collect(outcomes)
    except RecursionError:
        raise CgrError(f"{label}: a cell is nested too deeply.") from None
    except (CgrError, OSError) as error:
        cause = str(error) if str(error).endswith((".", "?")) else f"{error}."
        raise CgrError(f"{label}, {cause}" if cause.startswith("row ") else f"{label}: {cause}") from error
    provenance = _origin(label, built_in, shape) | {"sha256": _digest(paths, items)} | account
    provenance["unused_columns"] = unused
    stem = Path(label).stem
    if shape and paths and shape not in stem.lower():  # every publisher has a test.jsonl
        stem = f"{shape}_{stem}"
    return Dataset(name or stem, items, provenance, paths[0] if paths and not built_in else None)


def _label(source: Any, paths: list[Path]) -> str:
    if paths:
        return paths[0].name
    return "items" if isinstance(source, list | tuple) else "dataframe"


def _find_adapter(adapter: Adapter | str | None) -> tuple[Adapter | None, str | None]:
    """A researcher's function, or else the built-in dataset whose adapter is meant."""
    if not isinstance(adapter, str):
        return adapter, None
    if ":" in adapter:
        return load_function(adapter), None
    if name := _built_in(adapter, SOURCES):
        return None, name
    raise CgrError(f"adapter {adapter!r} is neither file.py:function nor built in. {_suggest(adapter, SOURCES)}")


def _joined(files: list[Rows]) -> Rows:
    return files[0] if len(files) == 1 else enumerate((row for _, row in chain(*files)), 1)


def _peek(rows: Rows) -> tuple[Any, Rows]:
    """The first row, and all rows."""
    first = next(rows, None)
    if first is None:
        raise CgrError("there are no questions in it")
    return first[1], chain([first], rows)


def _load_or_assume(source: Any, **options: Any) -> Dataset:
    """For a dry run: a built-in set that cannot be downloaded is taken at its published size, with blank items."""
    try:
        return load_dataset(source, **options)
    except Unreachable:
        name = str(_built_in(source, SOURCES))
    size = (SIZES | FREE_RESPONSE_SIZES)[name]
    question = " " * 600
    shape: dict[str, Any] = {"options": ["", ""], "option_ids": ["A", "B"]} if name in SIZES else {"answer": ""}
    note = f"{name} could not be downloaded, and is counted as {size:,} items of {len(question)} characters."
    return Dataset(
        name,
        [Item(str(n), question, **shape) for n in range(size)],
        {"dropped": [], "unused_columns": [], "note": "", "assumed": note},
    )


def _built_in(text: str, names: Iterable[str]) -> str | None:
    spelt = text.strip().lower().replace("-", "").replace("_", "")
    return next((name for name in names if name.replace("_", "") == spelt), None)


def _suggest(text: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(text.lower(), list(names), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"The built-in names are {', '.join(names)}."


def _locate(source: Any) -> tuple[str | None, list[Path]]:
    """The built-in name, if that is what `source` is, and the files to read."""
    if not isinstance(source, str | os.PathLike):
        return None, []
    if isinstance(source, str) and (name := _built_in(source, DEMOS | SOURCES)):
        demo = [DEMO_FOLDER / f"{part}.jsonl" for part in DEMOS.get(name, [])]
        return name, demo or fetch(name, SOURCES[name])
    path = locate(Path(source))
    if not os.path.isfile(path):
        advice = f"The working folder is {Path.cwd()}." if path.suffix else _suggest(str(source), DEMOS | SOURCES)
        raise CgrError(f"{str(source)!r} is neither a file nor a built-in dataset. {advice}")
    return None, [path]


def _digest(paths: list[Path], items: list[Item]) -> str:
    """The file's hash; of several files, the hash of their hashes; without a file, that of the items."""
    hashes = [sha256(path) for path in paths]
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(msgspec.json.encode(hashes or items)).hexdigest()


def _origin(label: str, built_in: str | None, shape: str | None) -> dict[str, Any]:
    own = {"source": label, "revision": None, "licence": None, "redistributable": True, "pilot": False, "note": ""}
    if built_in in DEMOS:
        return own | {"source": "cgr", "licence": "MIT", "note": "The demo's items are model-written."}
    if shape is None:
        return own
    source = SOURCES[shape]
    terms = own | {"licence": source.licence, "redistributable": source.redistributable, "pilot": source.pilot}
    if built_in:
        return terms | {"source": source.origin, "revision": source.revision}
    return terms | {"note": f"A local file in the shape of {shape}, whose terms are assumed."}
