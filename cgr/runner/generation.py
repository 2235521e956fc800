"""Have the generator write what each item needs, once, for all solvers."""

import asyncio
import re
import warnings
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache
from typing import NamedTuple

from filelock import Timeout

from cgr import prompts
from cgr.common.errors import CgrError
from cgr.common.hashing import seed_of
from cgr.conditions import source
from cgr.conditions.replies import find_program
from cgr.conditions.unit import limits_of
from cgr.datasets.items import Item
from cgr.executor import MODULES
from cgr.extract import visible
from cgr.models.calls import Conversation, JournalledModel, UnitFailed, total
from cgr.runner.binding import Binding
from cgr.runner.job import Job, Task
from cgr.runner.progress import work_through
from cgr.runner.resources import Resources
from cgr.runner.trial import stand_in_replies, try_once
from cgr.study.inputs import program_inputs
from cgr.study.outcomes import PROGRAM_FAILURES
from cgr.study.records import Generated, Program, Reply

ATTEMPTS = 3


class Review(NamedTuple):
    kept: str | None  # what can be used of a reply
    objection: str | None = None  # why it is sent back


class Generation:
    """A job's programs, plans and generator's answers: those that the study has, and the writing of the rest."""

    def __init__(self, job: Job, binding: Binding, resources: Resources) -> None:
        self.job, self.binding, self.resources = job, binding, resources
        self.records = self._read()
        self.errors: dict[tuple[str, str, int], str] = {}  # what could not be written in this run, and why

    def _read(self) -> Generated:
        job = self.job
        return self.resources.study.generated(job.dataset.name, job.generator_label, job.items_by_id)

    def missing(self, wanted: list[Task]) -> list[Task]:
        """A ready program is missing too if the study has another text for it, which `replace` has allowed."""
        return [task for task in wanted if not self._has(*task)]

    def _has(self, item: Item, repeat: int, kind: str) -> bool:
        record = self.records.get((kind, item.id, repeat))
        return record is not None and (not self.job.ready or record.program == self.job.ready.program(item))

    async def write_missing(self, wanted: list[Task]) -> None:
        study, job = self.resources.study, self.job
        if not self.missing(wanted):
            return
        if study.pretend:
            self.records |= self._read()
            if job.ready:
                self._record_ready(self.missing(wanted), 0)
            return
        async with self._alone():
            self.records = self._read()
            earlier = study.stored_programs(job.dataset.name, str(job.generator_label))
            revision = earlier[-1].revision + 1 if earlier else 0
            if job.ready:
                self._record_ready(self.missing(wanted), revision)
            else:
                await self._generate(self.missing(wanted), revision)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """A run that finds another at work on the same programs waits for it."""
        lock = self.resources.study.lock("generate", self.job.dataset.name, str(self.job.generator_label))
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                await asyncio.sleep(0.1)
        try:
            yield
        finally:
            lock.release()

    def _blank(self, task: Task, revision: int) -> Program:
        item, repeat, kind = task
        record = Program(self.job.dataset.name, item.id, str(self.job.generator_label), repeat, kind, None)
        record.setup, record.inputs, record.revision = self.binding.kinds[kind], program_inputs(item), revision
        return record

    def _record_ready(self, todo: list[Task], revision: int) -> None:
        job, ready = self.job, self.job.ready
        assert ready
        job.check_source("program")
        records = [self._blank(task, revision) for task in todo]
        for record, (item, _, _) in zip(records, todo, strict=True):
            record.program = ready.program(item)
            if ready.own:  # writing it took no model
                record.calls, record.tokens, record.cost = 0, 0, 0.0
        violation = cache(source.violation)
        if broken := [(record.item_id, why) for record in records if (why := violation(str(record.program)))]:
            message = f"{len(broken)} programs of {job.generator_label} break the contract, such as {broken[0]}."
            warnings.warn(message, stacklevel=1)
        self.resources.study.append("programs", job.dataset.name, str(job.generator_label), records)
        self.records |= {record.key: record for record in records}

    async def _generate(self, todo: list[Task], revision: int) -> None:
        job, resources = self.job, self.resources
        dataset, label = job.dataset.name, str(job.generator_label)
        assert job.generator
        async with AsyncExitStack() as stack:
            generator = await resources.model(stack, "generator", job.generator, label, dataset)
            stack.push_async_callback(resources.release, "generator")
            log = await stack.enter_async_context(resources.study.log("programs", dataset, label))

            async def write(task: Task) -> None:
                record = self._blank(task, revision)
                try:
                    await self._write(generator, task[0].without_gold(), record)
                except UnitFailed as failure:  # left for the next run
                    self.errors[record.key] = str(failure)
                else:
                    log.append([record])
                    self.records[record.key] = record

            while todo := await work_through(todo, write, job.settings.concurrency, f"{label} writes for {dataset}"):
                if not generator.some_prompt_fit:
                    raise every_prompt_overflows(label, dataset)

    async def _write(self, generator: JournalledModel, item: Item, record: Program) -> None:
        """Fill in `record`. A refused attempt goes back to the generator with the reason."""
        kind, seed = record.kind, self.job.settings.sampling_seed
        seed = seed_of(seed, record.dataset, item.id, kind, record.repeat)
        conversation = Conversation(generator, item.id, kind, record.repeat, seed)
        request = {"role": "user", "content": self._prompt(kind, item)}
        messages = [request]
        try:
            for _ in range(ATTEMPTS):
                reply = await conversation.ask(messages)
                review = await self._review(kind, item, reply)
                if review.kept is not None:
                    record.program, record.cut_off = review.kept, reply.cut_off
                if review.objection is None:
                    break
                record.errors.append(review.objection)
                attempt = {"role": "assistant", "content": visible(reply.text) or "(empty)"}
                repair = {"role": "user", "content": prompts.fill(prompts.REPAIR, kind=kind, error=review.objection)}
                messages = [request, attempt, repair]
        except UnitFailed as failure:
            if failure.outcome == "api_error":
                raise
            record.errors.append(str(failure))
            record.filtered = failure.outcome == "filtered" and record.program is None
        record.calls, prompt_tokens, completion_tokens = conversation.totals()
        record.tokens = total(prompt_tokens, completion_tokens)
        record.cost = generator.model.cost(prompt_tokens, completion_tokens)
        record.keys = conversation.keys

    def _prompt(self, kind: str, item: Item) -> str:
        settings = self.job.settings
        if kind == "program":
            return prompts.generator(settings.generator_prompt, item, MODULES[settings.executor], settings.max_calls)
        if kind == "plan":
            return prompts.fill(prompts.PLAN, item, steps=settings.max_calls - 1)
        return prompts.fill(prompts.for_item(prompts.COT, item), item)

    async def _review(self, kind: str, item: Item, reply: Reply) -> Review:
        if kind == "program":
            return await self._review_program(item, reply)
        return _review_plan(reply) if kind == "plan" else Review(reply.text)

    async def _review_program(self, item: Item, reply: Reply) -> Review:
        settings, found = self.job.settings, find_program(reply.text)
        executor = self.resources.executor(settings.executor)
        program = source.without_placeholders(found)
        if broken := source.violation(program, three_values=True):
            return Review(None, f"{broken} (the reply was cut off at the token limit)" if reply.cut_off else broken)
        if reply.cut_off and reply.text.rstrip().endswith(found.rstrip()[-40:]):
            return Review(None, "it was cut off at the token limit")
        program = source.without_example(program)
        if lacking := executor.lacking(source.imports(program)):
            return Review(None, f"it imports {', '.join(lacking)}, and may import {MODULES[executor.name]}")
        one_reply, another_reply, *_ = stand_in_replies(item)
        trial, asked = await try_once(self.job, self.resources, program, item, one_reply)
        if trial.answer_only:
            return Review(None, source.THREE_VALUES)
        # Any other failure after a call may be the stand-in's doing.
        if trial.outcome in ("invalid_program", "unsupported") or str(trial.error).startswith("NameError"):
            return Review(None, trial.error)
        if trial.outcome in PROGRAM_FAILURES and not asked:  # no solver could get past this
            return Review(program, trial.error)
        if asked and trial.generator_answer:
            again, _ = await try_once(self.job, self.resources, program, item, another_reply)
            if again.generator_answer not in (trial.generator_answer, None):
                return Review(program, "its genLLM_answer must be your own answer, and not follow the solver's replies")
        if settings.regenerate_hardcoded:
            from cgr.audit import inspect_program  # few runs need it, and all would wait for it

            flags = await inspect_program(executor, program, item.question, item.choices, limits_of(settings))
            if "independent" in flags and "computed" not in flags:
                return Review(program, "its solverLLM_answer is hard-coded: it is the same whatever the solver replies")
        return Review(program)


def _review_plan(reply: Reply) -> Review:
    text = visible(reply.text)
    if "```" in text or not text.strip():
        return Review(None, "it must be numbered steps in prose, with no code")
    steps = re.split(r"^[ \t*#]*(?:Step )?\d+[.):][ *]+", text, flags=re.M | re.I)[1:] or text.splitlines()
    return Review("\n".join(" ".join(step.split()) for step in steps if step.strip()))


def every_prompt_overflows(label: str, dataset: str) -> CgrError:
    return CgrError(
        f"Stopped, because the server of {label} says that every prompt of {dataset} overflows its context. None was "
        "scored. Raise the server's context window, or lower the token limit, and run the same command again."
    )
