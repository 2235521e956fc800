"""Run a program, and its counterfactuals, against the stand-in solvers."""

from functools import cache, partial
from typing import Self

from cgr.audit.trials import Patterns, Played, Script, Trial, guessers
from cgr.conditions.menus import Menus
from cgr.conditions.recording import Recorder, Request
from cgr.conditions.standin import StandIn
from cgr.executor import Execution, Executor, Job, Limits
from cgr.executor.contract import Response
from cgr.executor.jail.scripts import Card, Player
from cgr.extract import extract_answer
from cgr.grading.final import read_final


class Cards:
    """All that the stand-ins may say about one item, each reply with the answer that a scaffold extracts from it."""

    def __init__(self, question: str, options: dict[str, str]) -> None:
        self.stand_in = StandIn(Menus(question, options))
        self.keys = list(options)
        self.extract = cache(partial(extract_answer, options=options) if options else partial(_final, question))
        self.for_prompt = cache(self._card)
        self.without_question = cache(self.stand_in.menus.without_question)

    def turns(self, script: Script) -> Script:
        """A script as a `Player` takes it."""
        turns: Script = []
        for form, value in script:
            if form == "raw" or not self.keys:
                turns.append(("raw", self._response(value)))
            else:
                turns.append((form, self.keys.index(value)))
        return turns

    def _card(self, prompt: str) -> Card:
        stand_in = self.stand_in
        if not self.keys:
            return {}
        by_label = {key: stand_in.reply(prompt, key) for key in self.keys}
        offered = stand_in.menus.read(prompt).offered or self.keys
        replies = {
            "label": list(by_label.values()),
            "text": [stand_in.reply(prompt, key, by_text=True) for key in self.keys],
            "guess": stand_in.beside_the_item(prompt) or [by_label[key] for key in offered],
        }
        check = stand_in.check(prompt)
        topic = check.wording if check and check.about else None
        return {form: list(map(self._response, said)) for form, said in replies.items()} | {"topic": topic}

    def _response(self, reply: str) -> Response:
        return reply, self.extract(reply)


def _final(question: str, text: str) -> str | None:
    return read_final(text, question=question).answer


class Bench:
    """A program on its item, for `async with`. Its counterfactuals have the program or the options replaced."""

    def __init__(
        self,
        executor: Executor,
        program: str,
        question: str,
        options: dict[str, str],
        limits: Limits,
        cards: Cards | None = None,
    ) -> None:
        self.executor = executor
        self.program = program
        self.question = question
        self.options = options
        self.limits = limits
        self._cards = cards or Cards(question, options)
        self.stand_in = self._cards.stand_in
        job = Job(program, question, options, limits, seed=0)
        self._batch = executor.batch(job, self._cards.for_prompt, self._cards.extract)
        self._scaffold = executor.loaded(program, question, options, limits, job.seed)
        self._recorder = Recorder(partial(self._scaffold.run, extract=self._cards.extract))
        self._counterfactuals: dict[str | tuple[str, ...], Bench] = {program: self, tuple(options.values()): self}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for bench in self._counterfactuals.values():
            if bench._batch:
                await bench._batch.aclose()

    def with_program(self, program: str) -> "Bench":
        if program not in self._counterfactuals:
            bench = Bench(self.executor, program, self.question, self.options, self.limits, self._cards)
            self._counterfactuals[program] = bench
        return self._counterfactuals[program]

    def with_options(self, options: dict[str, str]) -> "Bench":
        texts = tuple(options.values())
        if texts not in self._counterfactuals:
            self._counterfactuals[texts] = Bench(self.executor, self.program, self.question, options, self.limits)
        return self._counterfactuals[texts]

    async def play(self, wanted: Patterns) -> Played:
        """The trials of each pattern in which no run passed the time limit."""
        trials = iter(await self._trials([self._cards.turns(one) for scripts in wanted.values() for one in scripts]))
        played = {name: [next(trials) for _ in scripts] for name, scripts in wanted.items()}
        return {name: found for name, found in played.items() if all(trial.outcome != "timeout" for trial in found)}

    async def guess(self) -> list[Trial]:
        """Trials with a solver that picks at random among what each prompt offers."""
        return await self._trials(guessers(len(self.options)))

    async def _trials(self, scripts: list[Script]) -> list[Trial]:
        runs = await self._batch.play(scripts) if self._batch else None
        if runs is None:
            async with self._scaffold:  # its process ends here, and what it has seen is kept for the next trials
                runs = [await self._run_alone(Player(script)) for script in scripts]
        return [
            Trial(end.answer, end.generator_answer, list(map(self._cards.without_question, prompts)), end.outcome)
            for prompts, end in runs
        ]

    async def _run_alone(self, player: Player) -> tuple[list[str], Execution]:
        async def solver(request: Request, earlier: list[str]) -> str:
            reply, _ = player.respond(self._cards.for_prompt(request.text))
            return str(reply)

        run = await self._recorder.run(solver)
        return [request.text for request in run.requests], run.execution
