"""What a run returns: how far it came, what went wrong, and what it paid."""

import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

from cgr.conditions import GENERATOR_CHANNEL
from cgr.models.budget import Budget
from cgr.runner.answering import ConditionRunner
from cgr.runner.binding import Binding
from cgr.runner.generation import Generation
from cgr.runner.job import Job, Task
from cgr.study import Study
from cgr.study.outcomes import UNFINISHED, UNREADABLE
from cgr.study.records import Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Estimate:
    """With `measured`, tokens go by this study's finished units; else every reply is taken to reach its limit."""

    dataset: str
    model: str
    generator: str | None
    step: str
    units: int
    calls: int
    prompt_tokens: int
    completion_tokens: int
    cost: float | None
    measured: bool

    @property
    def work(self) -> tuple[str, str, str | None, str]:
        """Runs that share this work pay for it once."""
        return self.dataset, self.model, self.generator, self.step


@dataclass
class Receipt:
    output_dir: Path
    named: str  # the folder as the researcher named it
    units: int = 0
    unfinished: int = 0
    unreadable: int = 0  # finished units that gave no answer
    failures: Counter[str] = field(default_factory=Counter)  # units that ended in any other fault, by its cause
    calls: int = 0  # this and the next two count what this run paid for, or what a dry run expects to
    tokens: int = 0
    cost: float = 0.0
    reused: int = 0  # calls that were answered from earlier ones
    stopped: str = ""  # why it ended before the items did: a cap, or `precision`
    error: str = ""  # the cause of one unfinished unit
    notes: list[str] = field(default_factory=list)  # what was edited, and what else the researcher should know
    edited: bool = False  # whether it outdated any of the study's rows
    setting: str = ""  # token caps and provenance, to show beside the scores
    estimates: list[Estimate] | None = None  # of a dry run
    assumed: list[str] = field(default_factory=list)  # what a dry run could not look up
    conditions: list[str] = field(default_factory=list)
    jobs: list[tuple[str, str, str | None]] = field(default_factory=list)  # dataset, solver and generator
    _counted: set[tuple[str, str, str | None]] = field(default_factory=set, repr=False)
    _items: dict[str, list[str]] = field(default_factory=dict, repr=False)

    @classmethod
    def for_jobs(cls, jobs: list[Job], folder: Path) -> Self:
        settings = jobs[0].settings
        receipt = cls(folder, settings.output_dir, conditions=list(jobs[0].conditions), setting=_setting(jobs))
        receipt.estimates = [] if settings.dry_run else None
        for job in jobs:
            provenance = job.dataset.provenance
            _add(receipt.assumed, provenance.get("assumed"))
            if job.dataset.path and (unused := provenance.get("unused_columns")):
                _add(
                    receipt.notes, f"The solver does not see these columns of {job.dataset.name}: {', '.join(unused)}."
                )
        if settings.repeats > 1 and jobs[0].solver and not jobs[0].solver.temperature:
            receipt.notes.append(
                "The solver's temperature is 0, so wherever its prompts are the same, `repeats` can only measure the "
                "server's noise. Set `temperature` to measure sampling."
            )
        return receipt

    # Filling it in

    def start_over(self) -> None:
        """For the next round of a run with `precision`, which covers the units of all rounds before it."""
        self.units = self.unfinished = self.unreadable = 0
        self.failures.clear()
        self._counted.clear()
        if self.estimates is not None:
            self.estimates.clear()

    def count(self, runner: ConditionRunner, tasks: list[Task]) -> list[Result]:
        """Add a job's tasks, and return their finished rows. Those that several scaffolds share count once."""
        self._note(runner.job, runner.binding)
        solver, finished, works = runner.solver.model.label, [], set()
        for task in tasks:
            row, condition = runner.row(task), task[2]
            done = runner.is_finished(task)
            if row and done:
                finished.append(row)
            shared = not (row.generator if row else runner.job.conditions[condition].generated)
            work = (f"{runner.dataset}/{solver}", condition, None if shared else runner.job.generator_label)
            if work not in self._counted:
                works.add(work)
                self._count_unit(row, done)
        self._counted |= works
        return finished

    def _count_unit(self, row: Result | None, done: bool) -> None:
        self.units += 1
        if not row or not done:
            self.unfinished += 1
            if row and row.outcome in UNFINISHED:
                self.error = self.error or row.error
        elif row.outcome in UNREADABLE:
            self.unreadable += 1
        elif row.outcome != "answered":
            self.failures[f"{row.outcome} ({row.error})" if row.error else row.outcome] += 1

    def count_generation(self, generation: Generation, wanted: list[Task]) -> None:
        self._note(generation.job, generation.binding)
        self.units += len(wanted)
        self.unfinished += len(generation.missing(wanted))
        self.error = self.error or next(iter(generation.errors.values()), "")
        records = (generation.records.get((kind, item.id, repeat)) for item, repeat, kind in wanted)
        self.failures.update(record.errors[-1] for record in records if record and record.program is None)

    def expect(self, estimates: list[Estimate]) -> None:
        assert self.estimates is not None
        known = {estimate.work for estimate in self.estimates}
        self.estimates += [estimate for estimate in estimates if estimate.work not in known]

    def pay(self, budget: Budget) -> None:
        self.calls, self.tokens, self.cost = budget.paid.calls, budget.paid.tokens, budget.paid.cost
        self.reused, self.stopped = budget.reused, budget.reached or self.stopped
        for estimate in self.estimates or ():
            self.calls += estimate.calls
            self.tokens += estimate.prompt_tokens + estimate.completion_tokens
            self.cost += estimate.cost or 0

    def _note(self, job: Job, binding: Binding) -> None:
        dataset, solver, generator = job.names
        names = (dataset, solver, generator if binding.kinds else None)
        if names not in self.jobs:
            self.jobs.append(names)
        self._items[job.dataset.name] = [item.id for item in job.items]
        self.edited = self.edited or bool(binding.notes)
        for note in binding.notes:
            _add(self.notes, note)

    # Reading it

    @property
    def complete(self) -> bool:
        return not self.unfinished

    @property
    def failed(self) -> bool:
        """Unfinished, and not by the user's own choice of a cap or a dry run."""
        return not self.complete and not self.stopped and self.estimates is None

    def results(self) -> "pd.DataFrame":
        """The rows of `load_results` for this run's items, solver, generators and conditions. A dry run has none."""
        from cgr.study.results import NO_GENERATOR, read_results

        jobs = self.jobs if self.estimates is None else []
        pairs = sorted({(dataset, solver) for dataset, solver, _ in jobs if solver})
        results = read_results(Study(self.output_dir, new=True), pairs).results
        keep = results["dataset"].isin([])
        for dataset, item_ids in self._items.items():
            keep |= (results["dataset"] == dataset) & results["item_id"].isin(item_ids)
        if self.conditions:
            channel = [GENERATOR_CHANNEL] if "assisted" in self.conditions else []
            keep &= results["condition"].isin(self.conditions + channel)
        results = results[keep]
        if generators := {generator for _, _, generator in jobs if generator}:
            results = results[results["generator"].isin(generators)]
        elif self.conditions:  # the same rows stand under each of the study's generators
            first = results.groupby("dataset")["generator"].transform("min")
            results = results[results["generator"] == first].assign(generator=NO_GENERATOR)
        results.attrs["unfinished"] = self.unfinished
        return results

    def __str__(self) -> str:
        return f"{self.summary}\n{self.next_step}".strip()

    @property
    def summary(self) -> str:
        spent = f"{self.calls:,} calls, {self.tokens:,} tokens"
        if self.cost:
            spent += f", cost {self.cost:,.4g}"
        if self.estimates is not None:
            left = f"Dry run: {self.unfinished:,} of {self.units:,} units are still to come, at about {spent}."
            return "\n".join([" ".join([left, *self.assumed]), *self.notes])
        paid = f"This run: {spent}" + (f"; {self.reused:,} more calls were reused." if self.reused else ".")
        if self.complete:
            state = f"All {self.units:,} units are done. {paid} {self.stopped}"
            return "\n".join([*self.notes, state.strip(), self._faults()])
        state = f"Incomplete: {self.unfinished:,} of {self.units:,} units are unfinished. {paid}"
        remedy = self.stopped or f"Run the same command again to finish them. The cause of one: {self.error}"
        return "\n".join([*self.notes, state, self._faults(), f"The study is in {self.named}. {remedy}"])

    @property
    def next_step(self) -> str:
        """What to do after a run that is complete."""
        if self.estimates is not None or not self.complete:
            return ""
        step = f"papermill notebooks/audit.ipynb out.ipynb -p output_dir {shlex.quote(self.named)}"
        if not any(solver for _, solver, _ in self.jobs):
            step = "run a solver into it, with the same generator."
        return f"The study is in {self.named}. Next: {step}"

    def _faults(self) -> str:
        failed = self.failures.total()
        text = "1 unit failed" if failed == 1 else f"{failed:,} units failed"
        if self.failures:
            ((cause, count),) = self.failures.most_common(1)
            text += f". The commonest cause, in {count:,}: {cause[:300]}"
        return text + (f". {self.unreadable:,} were unreadable or cut off." if self.unreadable else ".")


def _add(notes: list[str], note: str | None) -> None:
    if note and note not in notes:
        notes.append(note)


def _setting(jobs: list[Job]) -> str:
    """What must be said beside a run's numbers."""
    notes: list[str] = []
    for job in jobs:
        if job.solver:
            _add(notes, f"Replies of {job.solver.label} are capped at {job.solver.max_tokens:,} tokens.")
        if job.kinds and job.generator:
            _add(notes, f"The generator is {job.generator_label}.")
        elif job.kinds and job.ready and not job.ready.own:
            _add(notes, f"The generator is {job.generator_label} (recorded programs).")
        _add(notes, job.dataset.provenance["note"])
    return " ".join(notes)
