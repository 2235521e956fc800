"""What a condition is, what it is given, and what it returns. None of it holds the gold answer."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from msgspec.structs import replace

from cgr.common.errors import CgrError
from cgr.common.hashing import seed_of
from cgr.conditions.examples import Example
from cgr.datasets.items import Item
from cgr.executor import Executor, Limits
from cgr.extract import visible
from cgr.grading.scorer import Scorer
from cgr.models.calls import Conversation, JournalledModel, Messages, UnitFailed
from cgr.models.spec import Model
from cgr.settings import Settings
from cgr.study.outcomes import UNSCORED
from cgr.study.records import Call, Program, Reply, Result

SANDBOX = ("max_calls", "timeout", "memory_mb", "executor")
"""The settings that a condition depends on if it runs code."""


@dataclass
class Answer:
    """What a condition concluded."""

    answer: str | None
    outcome: str
    details: dict[str, Any] = field(default_factory=dict)  # further columns of its row
    votes: list[tuple[str | None, int | None]] | None = None  # after each sample: the leader, and tokens so far
    generator_answer: str | None = None  # what a scaffold returned as its author's own answer
    generator_row: "Answer | None" = None  # to be stored beside it, as the generator's channel


@dataclass(frozen=True)
class Condition:
    """One way of answering an item, and all that it needs.

    A researcher's bare function declares nothing: each need is bound when the unit first meets it.
    """

    answer: Callable[["Unit"], Awaitable[Any]]
    needs: tuple[str, ...] = ()  # other conditions, whose results it reads
    generated: str | None = None  # what the generator must write for it: "program", "plan" or "answer"
    depends_on: tuple[str, ...] = ()  # the settings, and templates of cgr.prompts, that shape its requests
    items: Literal["any", "choice", "free"] = "any"
    calls: Callable[[Settings, Item], float] = lambda settings, item: 1  # for a dry run with nothing to go by
    reply_tokens: int | None = None  # likewise, where it sets a limit of its own
    own: bool = False  # a researcher's, which may have been edited, and so is replayed in every run


class Finished(NamedTuple):
    """Another condition's result on the same item, less all that would give the gold away."""

    condition: str
    outcome: str
    answer: str | None
    rule: str
    error: str
    retried: bool
    difficulty: float | None
    calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    cost: float | None
    details: dict[str, Any]
    keys: list[str]


class Runner(Protocol):
    """What the units of one dataset, solver and generator share."""

    dataset: str
    settings: Settings
    solver: JournalledModel
    executor: Executor
    scorer: Scorer

    def examples_for(self, unit: "Unit") -> list[Example]: ...
    def generated_for(self, unit: "Unit", kind: str) -> Program: ...
    async def result_for(self, unit: "Unit", condition: str) -> Result: ...
    def depend(self, unit: "Unit", names: tuple[str, ...]) -> None: ...


class Unit:
    """One condition at work on one item. docs/extending.md lists what it offers."""

    def __init__(self, runner: Runner, item: Item, condition: str, repeat: int, earlier: list[str]) -> None:
        self._runner = runner
        self.item, self.condition, self.repeat = item.without_gold(), condition, repeat
        self.settings = runner.settings
        self.seed = seed_of(self.settings.sampling_seed, runner.dataset, item.id, condition, repeat)
        self.conversation = Conversation(runner.solver, item.id, condition, repeat, self.seed, earlier)
        self.details: dict[str, Any] = {}  # columns of its row, which hold however the unit ends
        self.weights: dict[str, dict[str, float]] = {}  # columns that are scored later: the weight of each answer
        # What it has used so far, and so what its row must cite.
        self.depends_on: frozenset[str] = frozenset()
        self.kinds: set[str] = set()

    @property
    def model(self) -> Model:
        return self._runner.solver.model

    async def ask(self, prompt: str | Messages, *, system: str | None = None, **fields: Any) -> Reply:
        """Ask the solver. `fields`, such as `temperature`, `max_tokens` or `logprobs`, go into the request."""
        system = self.settings.system_prompt if system is None else system
        if system and not fields.get("raw"):
            messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
            if all(message["role"] != "system" for message in messages):
                prompt = [{"role": "system", "content": system}, *messages]
        return await self.conversation.ask(prompt, **fields)

    def extract(self, text: str, cut_off: bool = False, item: Item | None = None) -> tuple[str | None, str]:
        """The answer in a text and the rule that found it. Pass `item` where its options were reordered."""
        item = item or self.item
        return self._runner.scorer.extract(text, item.question, item.choices, cut_off)

    def read(self, reply: Reply, item: Item | None = None) -> Answer:
        answer, rule = self.extract(reply.text, reply.cut_off, item)
        if answer is not None:
            return Answer(answer, "answered", {"rule": rule})
        return Answer(None, "truncated" if reply.cut_off else "no_answer", {"rule": rule})

    def random(self) -> Random:
        """A generator of random numbers that starts the same whenever this unit is run."""
        return Random(self.seed)

    def examples(self) -> list[Example]:
        examples = self._runner.examples_for(self)
        self.details["shots"] = len(examples)
        return examples

    def generated(self, kind: str = "program") -> Program:
        """What the generator wrote for this item: its `program`, `plan` or `answer`."""
        record = self._runner.generated_for(self, kind)
        self.details |= {
            "generator_calls": record.calls,
            "generator_tokens": record.tokens,
            "generator_cost": record.cost,
        }
        if record.filtered:
            raise UnitFailed("filtered", "the server's content filter refuses the generator's prompt")
        return record

    @property
    def program(self) -> str:
        """This item's scaffold. If none could be generated, the unit ends as `invalid_program`."""
        record = self.generated()
        if record.program is None:
            raise UnitFailed("invalid_program", record.errors[-1])
        return record.program

    async def result(self, condition: str) -> Finished:
        """Another condition's result on this item, which is run first if need be."""
        row = await self._runner.result_for(self, condition)
        if row.outcome in UNSCORED:
            raise UnitFailed(row.outcome, f"{condition}: {row.error}")
        finished = Finished(*(getattr(row, name) for name in Finished._fields))
        return finished._replace(details=dict(row.details or {}), keys=list(row.keys))

    def transcript(self, result: Finished) -> list[Call]:
        solver = self._runner.solver
        calls = [call for call in solver.journal.get_all(result.keys) if call]
        if len(calls) < len(result.keys):
            raise UnitFailed("needs_rerun", f"a call of {result.condition} is missing from the journal")
        return [replace(call, reply=solver.reply_of(call)) for call in calls]

    @property
    def executor(self) -> Executor:
        self._runner.depend(self, SANDBOX)
        self.details["executor"] = self._runner.executor.name
        return self._runner.executor

    @property
    def limits(self) -> Limits:
        return limits_of(self.settings)

    @property
    def scaffold_seed(self) -> int:
        """The same under every condition, so that they all run the same scaffold."""
        return seed_of(self.settings.sampling_seed, self._runner.dataset, self.item.id, self.repeat)

    async def run(self, program: str, ask: Callable[..., Any] | None = None) -> Answer:
        """Run a scaffold in the sandbox. `ask(prompt)`, plain or async, replies in place of the solver."""
        reader, item = ScaffoldReader(self), self.item
        solver = _with_fields(ask) if ask else self.ask

        async def ask_solver(prompt: str, **fields: Any) -> str:
            reply = solver(prompt, **fields)
            return reader.hear(await reply if inspect.isawaitable(reply) else reply)

        executor, seed = self.executor, self.scaffold_seed
        ran = await executor.run(program, item.question, item.choices, ask_solver, reader.extract, self.limits, seed)
        details = {"difficulty": ran.difficulty, "error": ran.error or ""}
        own = reader.returned(ran.generator_answer)
        return Answer(reader.returned(ran.answer), ran.outcome, details, generator_answer=own)


class ScaffoldReader:
    """A scaffold's `extract_answer`, which knows which of the solver's replies were cut off."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._cut_off: dict[str, bool] = {}

    def hear(self, reply: Reply | str) -> str:
        """Note a reply, and return the text that the scaffold is given."""
        if isinstance(reply, str):
            return reply
        if not isinstance(reply, Reply):
            raise CgrError(f"`ask` in {self._unit.condition} must return text or a reply, not {reply!r:.80}.")
        text = visible(reply.text)
        if reply.cut_off or self._cut_off:
            self._cut_off[_squeezed(text)] = reply.cut_off
        return text

    def extract(self, text: str) -> str | None:
        return self._unit.extract(text, bool(self._cut_off) and self._was_cut_off(_squeezed(text)))[0]

    def returned(self, value: str | None) -> str | None:
        """One of a scaffold's answers, read like any reply: for free response it may be a whole one."""
        if not value or self._unit.item.options:
            return value
        return self.extract(value) or value

    def _was_cut_off(self, text: str) -> bool:
        """A scaffold may strip a reply, take its last lines or put something before it. It is still cut off."""
        if text in self._cut_off:
            return self._cut_off[text]
        stumps = [reply for reply, cut_off in self._cut_off.items() if cut_off and len(reply) > 8]
        return len(text) > 8 and any(reply.endswith(text) or text.endswith(reply) for reply in stumps)


def limits_of(settings: Settings) -> Limits:
    return Limits(settings.timeout, settings.memory_mb, settings.max_calls)


def _with_fields(ask: Callable[..., Any]) -> Callable[..., Any]:
    """`ask`, given only those of a scaffold's `temperature`, `max_tokens` and `system` that it takes."""
    parameters = inspect.signature(ask).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return ask
    return lambda prompt, **fields: ask(prompt, **{name: fields[name] for name in fields if name in parameters})


def _squeezed(text: str) -> str:
    return " ".join(text.lower().split())
