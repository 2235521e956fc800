"""One dataset, solver and generator: all that is checked before anything is spent, and what the study is told."""

import os
import subprocess
import sys
import time
from collections.abc import Container
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from cgr import conditions, prompts, scaffolds
from cgr.datasets import Dataset, load_dataset, load_or_assume
from cgr.errors import CgrError
from cgr.executor import choose_executor
from cgr.items import Item, sample
from cgr.models.spec import Model, public_url, resolve
from cgr.paths import locate
from cgr.plugins import source_of
from cgr.records import digest
from cgr.settings import Settings
from cgr.study import Study, hash_items, write_whole
from cgr.validation import listed

TEMPLATES = ("direct_prompt", "cot_prompt", "generator_prompt")


@dataclass
class Job:
    settings: Settings
    dataset: Dataset
    items: list[Item]  # this shard's part of the sample
    conditions: dict[str, conditions.Condition]
    examples: list[prompts.Example]
    solver: Model | None  # None when only generating
    generator: Model | None
    generator_label: str | None
    kinds: list[str]  # what the generator must write for each item
    ready: dict[str, str]  # recorded programs, by item id


def plan_jobs(settings: Settings, *, solving: bool = True) -> list[Job]:
    """A job for each dataset named. Nothing is written and no model is called."""
    templates = {name: prompts.read_template(getattr(settings, name)) for name in TEMPLATES}
    settings = replace(settings, executor=choose_executor(settings.executor), **templates)
    chosen = conditions.choose(settings.conditions, settings.samples)
    solver = resolve("solver", settings) if solving else None
    generator = resolve("generator", settings) if settings.generator else None
    for model in filter(None, (solver, generator)):
        if settings.max_cost and model.url and not model.priced:
            raise CgrError(
                f"`max_cost` needs `input_price` and `output_price` for {model.label} in params/models.yaml."
            )
        if not settings.dry_run:
            model.api_keys()
    jobs = [_plan(settings, dataset, chosen, solver, generator) for dataset in load_datasets(settings)]
    if len({job.dataset.name for job in jobs}) < len(jobs):
        raise CgrError("Two of the datasets have the same name. Rename one of the files.")
    ids = [item.id for job in jobs for item in job.dataset.items] if len(jobs) > 1 else []
    if not (settings.programs or ".py").lower().endswith(".py") and len(set(ids)) < len(ids):
        raise CgrError("These datasets share ids, so one `programs` file cannot serve them all. Run each on its own.")
    return jobs


def load_datasets(settings: Settings) -> list[Dataset]:
    given = settings.dataset
    named = isinstance(given, str) and not os.path.isfile(locate(given))
    several = named or (isinstance(given, list) and given and all(isinstance(s, str | os.PathLike) for s in given))
    sources = listed(given) if several else [given]
    sources = [locate(s) if isinstance(s, str | os.PathLike) and os.path.isfile(locate(s)) else s for s in sources]
    if not sources:
        raise CgrError("`dataset` names nothing.")
    options = {"columns": settings.columns, "gold_format": settings.gold_format, "adapter": settings.adapter}
    load = load_or_assume if settings.dry_run else load_dataset
    return [load(source, **options) for source in sources]


def _plan(
    settings: Settings,
    dataset: Dataset,
    chosen: dict[str, conditions.Condition],
    solver: Model | None,
    generator: Model | None,
) -> Job:
    dataset.warn_of_dropped_rows()
    items = sample(dataset.items, settings.limit, settings.seed)
    _check_fit(settings, dataset.name, items, chosen)
    kinds = {conditions.WRITTEN[name] for name in chosen if name in conditions.WRITTEN}
    if chosen.keys() - conditions.BUILT_IN.keys() and (generator or settings.programs):
        kinds.add("program")
    if kinds - {"program"} and not generator:
        raise CgrError("`plan` and `generator_direct` need a live `generator`; recorded programs are not enough.")
    label, ready = None, dict[str, str]()
    if kinds and generator:
        label = generator.label + "+regenerated" * (settings.regenerate_hardcoded and not settings.generator_label)
    elif kinds:
        label, ready = scaffolds.read_ready(settings.programs, dataset.items)
        label = settings.generator_label or label
        if (lacking := [item.id for item in items if item.id not in ready]) and settings.programs:
            raise CgrError(
                f"{settings.programs} has no program for {len(lacking)} of the {len(items)} items of {dataset.name}, "
                f"such as {', '.join(map(repr, lacking[:3]))}. Its ids must be the items' ids."
            )
        if lacking:
            raise CgrError(
                f"{dataset.name} has no scaffolds yet. Pass `generator`, a model that writes them, or `programs`, a "
                "file of ready ones; or choose `conditions` that need none, such as direct,cot."
            )
    index, count = settings.part
    examples = prompts.pick_examples(settings.examples, settings.shots, dataset.items)
    mine = items[index - 1 :: count]
    return Job(settings, dataset, mine, chosen, examples, solver, generator, label, sorted(kinds), ready)


def _check_fit(settings: Settings, name: str, items: list[Item], chosen: Container[str]) -> None:
    has_options = {bool(item.options) for item in items}
    unfit = conditions.NEED_FREE_RESPONSE if True in has_options else set()
    unfit = unfit | (conditions.NEED_OPTIONS if False in has_options else set())
    kind = "multiple-choice" if True in has_options else "free-response"
    if clash := sorted(condition for condition in unfit if condition in chosen):
        raise CgrError(f"{', '.join(clash)} cannot run on {name}, which has {kind} items.")
    if settings.shots and True in has_options:
        raise CgrError(f"`shots` are worked maths problems, and {name} has multiple-choice items.")
    for parameter in TEMPLATES:
        template = getattr(settings, parameter)
        if template and (parameter != "generator_prompt" or "{question}" in template):  # else the question is added
            for place in ["{question}", *["{options}"] * (True in has_options)]:
                if place not in template:
                    raise CgrError(f"`{parameter}` needs the place {place}.")


def describe(job: Job) -> str:
    """What must be said beside a job's numbers."""
    caps = f"Replies of {job.solver.label} are capped at {job.solver.max_tokens:,} tokens." if job.solver else ""
    writer = f"The generator is {job.generator_label}{' (recorded programs)' * (not job.generator)}."
    return " ".join(filter(None, [caps, job.generator_label and writer, job.dataset.provenance["note"]]))


def bind(job: Job, study: Study) -> None:
    """Refuse settings that differ from those of earlier rows."""
    settings, dataset = job.settings, job.dataset
    shared = {"seed": settings.seed, "max_calls": settings.max_calls, "prompts": digest(prompts.wording())}
    names = {"items": hash_items(dataset.items)}
    fresh = not any(
        any(study.folder(kind, dataset.name).glob("*/*.jsonl"))
        for kind in ("journal", "results", "generation", "programs")
    )
    entry = study.bind("datasets", dataset.name, names, names if fresh else ())
    if entry.get("redacted"):
        raise CgrError(f"{study.path} is a redacted export, which cannot be run on. Use a new `output_dir`.")
    if fresh or "provenance" not in entry:
        entry["provenance"] = dataset.provenance
        if not settings.dry_run:
            study.items_file(dataset.name).unlink(missing_ok=True)
    if job.solver:
        limits = ("direct_prompt", "shots", "timeout", "memory_mb")
        bound = job.solver.fingerprint() | shared | {name: getattr(settings, name) for name in limits}
        bound |= {f"examples:{dataset.name}": job.examples}
        # These bind only once a condition has used them, so that controls can be added to a study later.
        bound |= {"samples": settings.samples} if "self_consistency" in job.conditions else {}
        if job.conditions.keys() & conditions.REASON:
            bound |= {"cot_prompt": settings.cot_prompt, "cot_tokens": settings.cot_tokens}
        bound |= {"executor": settings.executor} if job.conditions.keys() - conditions.RUN_NO_CODE else {}
        own = {name: function for name, function in job.conditions.items() if name not in conditions.BUILT_IN}
        bound |= {f"condition:{name}": digest(source_of(function)) for name, function in own.items()}
        label, before = job.solver.label, study.manifest["solvers"].get(job.solver.label, {}).get("settings", {})
        free: Container[str] = bound if study.unused(label, "journal", "results") else ()
        if not free and any(before.get(key, bound[key]) != bound[key] for key in bound if key.startswith("condition:")):
            ran = {key[2] for name, solver in study.pairs() if solver == label for key in study.results(name, label)}
            free = {f"condition:{name}" for name in own if name not in ran}  # it failed at once, and was mended
        study.bind("solvers", job.solver.label, bound, free)
    if job.generator_label:
        bound = {"recorded": not job.generator}
        if job.generator:
            fields = ("generator_prompt", "executor", "regenerate_hardcoded")
            bound |= job.generator.fingerprint() | shared | {name: getattr(settings, name) for name in fields}
        else:
            bound[f"programs:{dataset.name}"] = digest(job.ready)
        free = bound if study.unused(job.generator_label, "generation", "programs") else ()
        study.bind("generators", job.generator_label, bound, free)


def register(job: Job, study: Study) -> None:
    """Note the run in the manifest, unless the same one is there, and keep its items."""
    if not study.items_file(job.dataset.name).exists():
        write_whole(study.items_file(job.dataset.name), msgspec.json.Encoder().encode_lines(job.dataset.items))
    if not job.solver:
        return
    run: dict[str, Any] = {"dataset": job.dataset.name, "solver": job.solver.label, "generator": job.generator_label}
    run |= {"conditions": list(job.conditions), **{n: getattr(job.settings, n) for n in ("limit", "seed", "repeats")}}
    study.manifest["solvers"][job.solver.label]["prices"] = [job.solver.input_price, job.solver.output_price]
    if not any(run.items() <= earlier.items() for earlier in study.manifest["runs"]):
        parameters = {
            name: _shareable(name, value) for name, value in asdict(job.settings).items() if value is not None
        }
        started = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        study.manifest["runs"].append(run | {"started": started, "parameters": parameters, **_versions()})


def withdraw(job: Job, study: Study) -> None:
    """Take back a run that stopped before its solver or generator wrote anything, as after a mistyped name."""
    dataset, solver, generator = job.dataset.name, job.solver.label if job.solver else "", job.generator_label
    with study.editing() as manifest:
        if not any(any(study.folder(kind, dataset, solver).glob("*.jsonl")) for kind in ("journal", "results")):
            manifest["runs"] = [run for run in manifest["runs"] if (run["dataset"], run["solver"]) != (dataset, solver)]
        if study.unused(solver, "journal", "results"):
            manifest["solvers"].pop(solver, None)
        if generator and study.unused(generator, "generation", "programs"):
            cited = {row.generator for pair in study.pairs() for row in study.results(*pair).values()}
            if generator not in cited:
                manifest["runs"] = [run for run in manifest["runs"] if run["generator"] != generator]
                manifest["generators"].pop(generator, None)


def _shareable(name: str, value: Any) -> Any:
    """A parameter with no credential, no folder of this machine and no data in it."""
    if name.endswith("_url"):
        return [public_url(url) for url in listed(value)]
    if isinstance(value, list | tuple) and all(isinstance(part, str) or callable(part) for part in value):
        return [_shareable(name, part) for part in value]
    if isinstance(value, str | os.PathLike) and not name.endswith("_prompt"):
        parts = str(value).split(",")
        return ",".join(os.path.basename(p) if os.path.isabs(p.strip()) or p.startswith(".") else p for p in parts)
    return value if isinstance(value, str | int | float | dict) else getattr(value, "__name__", type(value).__name__)


def _versions() -> dict[str, Any]:
    try:
        asked = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(asked, capture_output=True, text=True, check=False).stdout.strip()
    except OSError:
        commit = ""
    versions = {name: metadata.version(name) for name in ("cgr", "openai", "numpy", "sympy", "math-verify")}
    return {"commit": commit or None, "versions": {"python": sys.version.split()[0], **versions}}
