"""One self-contained page per study: its findings, its figures and every trace. It needs no server or network."""

import re
import warnings
import zlib
from base64 import b64encode
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import pandas as pd

from cgr import metrics
from cgr.common.blocking import rare_collections
from cgr.common.errors import CgrError
from cgr.common.paths import write_whole
from cgr.report import findings
from cgr.report.figures import SavedFigure, saved_figures
from cgr.report.names import display_names
from cgr.report.traces import Traces
from cgr.study import slug
from cgr.study.results import NO_GENERATOR

CHUNK_BYTES = 500_000
"""Traces are compressed in pieces of about this size, and the page unpacks one only when a row in it is opened."""
MAIN_FIGURES = ["waterfall", "gain", "comparison", "cost-tokens", "cost-money"]
FLAG_MEANINGS = {
    "independent": "The program returns one answer whatever the solver says.",
    "fallback": "When the solver fails or disagrees, the program returns the generator's answer.",
    "leak": "A prompt states or singles out the generator's answer.",
    "computed": "The program's code works the answer out.",
    "literal": "The source returns an answer as a literal. That alone is no fault.",
    "lift": "The program's code alone leads a random guesser to the generator's answer.",
    "unaudited": "The audit could not run the program.",
}


@dataclass(frozen=True)
class _Gallery:
    """The figures of one folder, which holds one generator's or the whole study's."""

    key: str
    title: str
    figures: list[SavedFigure]

    def main(self) -> list[SavedFigure]:
        """The leading figures in their order, then any others that are not the paper's."""
        order = {name: place for place, name in enumerate(MAIN_FIGURES)}
        shown = [figure for figure in self.figures if not figure.stale and not _is_the_papers(figure)]
        return sorted(shown, key=lambda figure: order.get(figure.name, len(order)))

    def papers(self) -> list[SavedFigure]:
        return [figure for figure in self.figures if not figure.stale and _is_the_papers(figure)]

    def stale(self) -> list[str]:
        return [figure.name for figure in self.figures if figure.stale]

    def leading(self) -> SavedFigure | None:
        return next((figure for figure in self.main() if figure.name in MAIN_FIGURES), None)

    def anchor(self, figure: SavedFigure) -> str:
        return f"figure-{self.key}-{slug(figure.name)}"


def _is_the_papers(figure: SavedFigure) -> bool:
    return bool(re.match(r"(0[1-9]|1[0-8])-", figure.name))


@rare_collections()
def write_report(output_dir: str | Path) -> Path:
    """Write report.html into the study's folder. The same study always gives the same bytes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(is incomplete|by older rules)")  # the findings say so themselves
        traces = Traces(output_dir)
    study, results = traces.study, traces.results
    found = findings.of_study(study, results, traces.flags)

    whole = _Gallery("study", "The whole study", saved_figures(study, results))
    galleries = []
    answers: list[dict[str, Any]] = []
    for finding in found:
        label = finding.generator
        title = "No generator" if label == NO_GENERATOR else f"Generator: {findings.generator_name(study, label)}"
        gallery = _Gallery(slug(label), title, saved_figures(study, results, label))
        galleries.append(gallery)
        # A study with no gain to show opens with the comparison.
        source = gallery if gallery.leading() or answers else whole
        figure = source.leading()
        anchor = source.anchor(figure) if figure else None
        answers.append({"finding": finding, "gallery": gallery, "figure": figure, "anchor": anchor})
    galleries.insert(1, whole)

    has_scaffolds = "assisted" in traces.conditions
    page = _page(traces, traces.units, answers=answers, galleries=galleries, has_scaffolds=has_scaffolds)
    path = study.path / "report.html"
    try:
        write_whole(path, page.encode())
    except OSError as error:
        raise CgrError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def embed(traces: Traces, units: pd.DataFrame) -> str:
    """The report's table for these units, as HTML for a notebook. The frame has no way into the notebook's page."""
    page = escape(_page(traces, units))
    return f'<div><iframe sandbox="allow-scripts" width="100%" height="720" srcdoc="{page}"></iframe></div>'


def _page(traces: Traces, units: pd.DataFrame, **sections: Any) -> str:
    here = Path(__file__).parent
    script = "\n".join((here / name).read_text("utf-8") for name in ("trace.js", "table.js"))
    style = (here / "report.css").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = _base64
    environment.filters["sha256"] = lambda text: sha256(text.encode()).digest()

    items, chunks = _pack_traces(traces, units)
    return environment.from_string((here / "template.html").read_text("utf-8")).render(
        name=traces.study.name,
        index=_pack(msgspec.json.encode(_index(traces, units, items))),
        chunks=chunks,
        script=script,
        style=style,
        **sections,
    )


def _pack_traces(traces: Traces, units: pd.DataFrame) -> tuple[list[dict[str, Any]], list[str]]:
    """What the table needs to know of each item, with where its trace lies; and the traces, in compressed chunks."""
    items: list[dict[str, Any]] = []
    chunks: list[Future[str]] = []
    packer = ThreadPoolExecutor(1)  # zlib works on another core meanwhile
    waiting: list[bytes] = []
    size = 0
    for trace in traces.of(units):
        programs = [work for work in trace["written"] if work["evidence"]]
        items.append(
            {
                "dataset": trace["dataset"],
                "id": trace["item"].id,
                "question": trace["item"].question,
                "redacted": trace["redacted"],
                "evidence": {
                    f"{work['record'].repeat} {work['record'].generator}": work["evidence"] for work in programs
                },
                "chunk": len(chunks),
                "place": len(waiting),
            }
        )
        waiting.append(msgspec.json.encode(trace))
        size += len(waiting[-1])
        if size > CHUNK_BYTES:
            chunks.append(packer.submit(_pack, b"[%b]" % b",".join(waiting)))
            waiting = []
            size = 0
    chunks.append(packer.submit(_pack, b"[%b]" % b",".join(waiting)))
    packer.shutdown()
    return items, [chunk.result() for chunk in chunks]


def _index(traces: Traces, units: pd.DataFrame, items: list[dict[str, Any]]) -> dict[str, Any]:
    """All that the page reads at once."""
    places = {(item["dataset"], item["id"]): place for place, item in enumerate(items)}
    columns = [*("dataset", "item_id", "solver", "generator", "repeat"), *("gold", "baseline", "compared")]
    rows = units[[*columns, "outcomes", "flags", "answers"]].to_dict("records")

    solvers = set(units["solver"])
    choices = {
        "dataset": units["dataset"].unique().tolist(),
        "solver": [solver for solver in metrics.solvers_in(traces.results) if solver in solvers],
        "generator": sorted(units["generator"].unique()),
        "condition": [name for name in traces.conditions if name != "explain"],
    }
    display = display_names(traces.study.path)
    names = {kind: {label: display[label] for label in labels} for kind, labels in choices.items()}
    names["generator"] = {label: findings.generator_name(traces.study, label) for label in choices["generator"]}
    return {
        "units": [row | {"item": places[row["dataset"], row["item_id"]]} for row in rows],
        "items": items,
        "choices": choices,
        "names": names,
        "flags": FLAG_MEANINGS,
        "parts": metrics.PART_NAMES,
    }


def _pack(data: bytes) -> str:
    """JSON as base64, in which no text of a model's can close a tag."""
    return _base64(zlib.compress(data, 4))


def _base64(data: bytes) -> str:
    return b64encode(data).decode()
