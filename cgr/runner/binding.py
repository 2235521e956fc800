"""Tie a job's names to what they stand for in its study, and refuse a job under which a name would mean two things."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import msgspec

from cgr import prompts
from cgr.common.errors import CgrError
from cgr.common.hashing import digest
from cgr.conditions import built_in
from cgr.datasets.items import Item
from cgr.models.spec import Model, public_url
from cgr.runner.job import Job
from cgr.runner.register import register
from cgr.study import Study
from cgr.study.folder import Items, Stored
from cgr.study.manifest import DatasetEntry, Label, Role, hash_items
from cgr.study.outcomes import REMOVED

FREE_TO_CHANGE = {"samples"}  # more or fewer draws of the same thing
GENERATOR_DEPENDS_ON = {
    "program": ("generator_prompt", "GENERATOR", "REPAIR", "max_calls", "executor", "regenerate_hardcoded"),
    "plan": ("PLAN", "REPAIR", "max_calls"),
    "answer": ("COT",),
}


class Binding:
    def __init__(self, job: Job, study: Study, served_file: str | None = None) -> None:
        """`served_file` is the model file that the solver's server says it has, where that was asked."""
        self.job, self.study, self._served_file = job, study, served_file
        self.notes: list[str] = []  # what this job changes in the study, in words
        self.kinds: dict[str, str] = {}  # the kinds of the generator's work in use, each with its setup
        self._setups: dict[frozenset[str], str] = {}
        self._known = built_in(job.settings) | job.conditions

    @cached_property
    def stored(self) -> Stored:
        return self.study.stored(self.job.dataset.name, self.job.solver.label) if self.job.solver else Stored({}, {})

    def bind(self) -> None:
        """Enter all that the job is known to need. If anything is refused, nothing is changed."""
        job, study = self.job, self.study
        self._restore_items()
        with study.editing():
            items_changed = self._bind_dataset()
            if job.solver:
                self._bind_solver(job.solver)
            for kind in sorted({*job.kinds, *self._kinds_used_before()}):
                self._bind_generator(kind)
            register(job, study.manifest, uses_generator=bool(self.kinds))
            if items_changed:
                study.save_items(job.dataset.name, job.dataset.items)

    def depends_on(self, name: str) -> frozenset[str]:
        """What a condition is declared to depend on, itself and through those that it needs."""
        condition = self._known[name]
        return frozenset(condition.depends_on).union(*map(self.depends_on, condition.needs))

    def setup(self, names: frozenset[str]) -> str:
        """The setup of a row that depended on these settings. One that is met for the first time is bound now."""
        if names not in self._setups:
            with self.study.editing():
                self._adopt_setup(names)
        return self._setups[names]

    def use_generator(self, kind: str) -> None:
        """For a researcher's condition, which has just asked for the generator's work."""
        if kind not in self.kinds:
            self.job.check_source(kind)
            with self.study.editing():
                self._bind_generator(kind)
                register(self.job, self.study.manifest, uses_generator=True)

    # The dataset

    @cached_property
    def _items_hash(self) -> str:
        return hash_items(self.job.dataset.items)

    def _restore_items(self) -> None:
        """Write the items file anew if it was lost or edited, while the dataset itself is as it was."""
        name, items = self.job.dataset.name, self.job.dataset.items
        entry, file = self.study.manifest.datasets.get(name), self.study.items_file(name)
        if not entry or entry.redacted or entry.items != self._items_hash:
            return
        if file.is_file() and file.read_bytes() == msgspec.json.Encoder().encode_lines(items):
            return
        if hash_items(self.study.stored_items(name).values()) != entry.items:
            self.study.save_items(name, items)

    def _bind_dataset(self) -> bool:
        """Whether the items differ from the stored ones. Edits need no flag: only their own rows are outdated."""
        dataset, study = self.job.dataset, self.study
        before = study.manifest.datasets.get(dataset.name)
        if before and before.redacted:
            raise CgrError(f"{dataset.name} is redacted in {study.path} and cannot be run on. Use a new `output_dir`.")
        if before and before.items == self._items_hash:
            return False
        file = digest(os.path.abspath(dataset.path), size=4) if dataset.path else ""
        earlier = study.stored_items(dataset.name) if any(study.folder("results", dataset.name).glob("*/*")) else {}
        questions = {item.question for item in earlier.values()}
        same_file = before and file and before.file == file
        unrelated = earlier and not same_file and questions.isdisjoint(item.question for item in dataset.items)
        if unrelated and not self.job.settings.replace:
            raise CgrError(
                f"The dataset {dataset.name!r} is already in {study.path}, and shares no question with this one. "
                "Nothing was changed. Give the file another name or use a new `output_dir` to keep both, or pass "
                "`replace=True` if this one takes its place."
            )
        if earlier and (edits := _edits(earlier, dataset.items)):
            self.notes.append(f"{dataset.name} was edited: {edits}.")
        study.manifest.datasets[dataset.name] = DatasetEntry(self._items_hash, dataset.provenance, file)
        return True

    # The solver

    def _bind_solver(self, solver: Model) -> None:
        label = self._label("solver", solver.label, solver)
        label.prices = solver.input_price, solver.output_price
        for name, condition in self.job.conditions.items():
            self._adopt_setup(self.depends_on(name))
            if condition.own:  # check what it depended on last time, before anything is spent
                for setup in self.stored.setups.get(name, ()):
                    self._adopt_setup(self.names_in(setup))
        self._account_for_strays(solver.label, label)

    def names_in(self, setup: str) -> frozenset[str]:
        """What a row with this setup depended on, besides the model."""
        assert self.job.solver
        names = self.study.manifest.solvers[self.job.solver.label].setups.get(setup, [])
        return frozenset(name for condition in self._known.values() for name in condition.depends_on if name in names)

    def _adopt_setup(self, names: frozenset[str]) -> None:
        job = self.job
        assert job.solver
        values = self._values(job.solver, names) | {"system_prompt": job.settings.system_prompt}
        if "shots" in names and job.examples:
            values[f"examples:{job.dataset.name}"] = job.examples
        self._setups[names] = self._adopt("solver", job.solver.label, values)

    def _account_for_strays(self, name: str, label: Label) -> None:
        """Rows that the manifest does not know came from other settings, which it no longer holds."""
        for condition in self.job.conditions:
            strays = {setup for setup in self.stored.setups.get(condition, ()) if not label.knows(setup)}
            if strays and not self.job.settings.replace and not self.job.conditions[condition].own:
                rows = (row for row in self.stored.rows.values() if row.outcome != REMOVED)
                if any(row.condition == condition and row.setup in strays for row in rows):
                    raise self._refusal(
                        "solver", name, f"its `{condition}` rows came from settings that manifest.json no longer holds"
                    )
            label.supersede(strays)

    # The generator

    def _kinds_used_before(self) -> set[str]:
        own = {name for name, condition in self.job.conditions.items() if condition.own}
        if not own or not self.job.generator_label:
            return set()
        rows = (row for row in self.stored.rows.values() if row.generator == self.job.generator_label)
        return {kind for row in rows if row.condition in own for kind in row.generated}

    def _bind_generator(self, kind: str) -> None:
        job, name = self.job, str(self.job.generator_label)
        self._label("generator", name, job.generator)
        if job.generator:
            values = self._values(job.generator, GENERATOR_DEPENDS_ON[kind]) | {"origin": "live"}
        elif job.ready and job.ready.own:
            values = {"origin": "own", "scaffold": digest(job.ready.own, size=6)}
        else:
            values = {"origin": "recorded"}
        self.kinds[kind] = self._adopt("generator", name, values)
        if job.ready:
            self._compare_programs(name)

    def _compare_programs(self, name: str) -> None:
        job = self.job
        assert job.ready
        earlier = self.study.generated(job.dataset.name, name, job.items_by_id).values()
        texts = ((record, job.ready.program(job.items_by_id[record.item_id])) for record in earlier)
        changed = sorted({record.item_id for record, text in texts if text and text != record.program})
        if changed:
            self._change("generator", name, f"the scaffold of {len(changed)} item(s) was edited, such as {changed[0]}")

    # Both

    def _values(self, model: Model, names: Iterable[str]) -> dict[str, Any]:
        values = model.fingerprint() | {"seed": self.job.settings.sampling_seed}
        for name in names:
            values[name] = (
                digest(getattr(prompts, name), size=4) if name.isupper() else getattr(self.job.settings, name)
            )
        return values

    def _adopt(self, role: Role, name: str, values: dict[str, Any]) -> str:
        label = self.study.manifest.labels(role)[name]
        values = msgspec.json.decode(msgspec.json.encode(values))
        changed = label.differences(values)
        words = "; ".join(_in_words(key, label.settings[key], values[key]) for key in changed)
        if set(changed) - FREE_TO_CHANGE:
            self._change(role, name, words)
        elif changed:
            self.notes.append(f"{name}: {words}.")
        if {"id", "weights"}.intersection(changed):
            label.served = []
        return label.adopt(values)

    def _change(self, role: Role, name: str, words: str) -> None:
        """A name under which nothing was stored, as after a first try with a mistake in it, may mean anything."""
        if not self.study.has_records("results" if role == "solver" else "programs", name):
            return
        if not self.job.settings.replace:
            raise self._refusal(role, name, words)
        self.notes.append(f"Replaced in {name}: {words}.")

    def _refusal(self, role: Role, name: str, words: str) -> CgrError:
        parameter = "label" if role == "solver" else "generator_label"
        own = role == "generator" and self.job.ready and self.job.ready.own
        return CgrError(
            f"The {'scaffold' if own else role} {name!r} is already in {self.study.path} with other settings: "
            f"{words}. Nothing was changed, and all earlier work is kept. Use a new `{parameter}` or a new "
            "`output_dir` to keep both, or pass `replace=True` to supersede the earlier results. Under either name, "
            "this study buys no request twice."
        )

    def _label(self, role: Role, name: str, model: Model | None) -> Label:
        """A new label of a model that the study knows, on a server that it knows, shares that model's calls.

        The same name on another server may be other weights, and a reply from those would be a wrong result.
        """
        labels = self.study.manifest.labels(role)
        label = labels.setdefault(name, Label())
        if not model:
            return label
        servers = set(map(public_url, model.url))
        if label.settings.get("id") != model.name:
            for other_name, other in labels.items():
                same_place = not servers.isdisjoint(other.servers) if servers else not other.servers
                same_file = not (servers and other.served_files) or self._serves(role, other)
                if other is not label and other.settings.get("id") == model.name and same_place and same_file:
                    label.shares_calls_with = sorted({*label.shares_calls_with, other_name})
                    other.shares_calls_with = sorted({*other.shares_calls_with, name})
        label.servers = sorted(servers.union(label.servers))
        return label

    def _serves(self, role: Role, other: Label) -> bool:
        return self.job.settings.dry_run or (role == "solver" and other.served_files == {self._served_file})


def _in_words(name: str, before: Any, now: Any) -> str:
    kind, _, dataset = name.partition(":")
    if name.isupper():
        return f"the template {name} in cgr/prompts.py was edited"
    if kind == "examples":
        return f"the few-shot examples for {dataset} are others"
    if name == "scaffold":
        return "the scaffold's code was edited"
    if name == "weights":
        return "the model has other weights"
    before, now = ("the default" if value is None else f"{value!r:.200}" for value in (before, now))
    return f"{'the model id' if name == 'id' else name} was {before} and is now {now}"


def _edits(earlier: Items, items: list[Item]) -> str:
    counts: Counter[str] = Counter()
    for item in items:
        before = earlier.get(item.id)
        if before is None:
            counts["question(s) added"] += 1
        elif (before.question, before.choices) != (item.question, item.choices):
            counts["question(s) reworded"] += 1
        elif (before.correct, before.answer) != (item.correct, item.answer):
            counts["gold(s) corrected"] += 1
    counts["question(s) removed"] = len(earlier.keys() - {item.id for item in items})
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
