"""The steps from direct to assisted. Each part is one step's answers minus those of the step before."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations

from cgr.conditions.explain.call_types import TYPES, CallTypes
from cgr.conditions.explain.deaf import DeafSolver, Draws, Manner, draws_from
from cgr.conditions.explain.real import RealSolver
from cgr.conditions.explain.shares import Shares, evenly, mean, minus, shapley, vote
from cgr.conditions.explain.unaided import Unaided
from cgr.conditions.menus import Menus
from cgr.conditions.pointing import with_rivals
from cgr.conditions.recording import Recorder, Request, Run, Solver
from cgr.conditions.standin import StandIn
from cgr.conditions.unit import Answer, Finished, ScaffoldReader, Unit

SCAFFOLD_PARTS = ("votes", "code", "letters", *TYPES)


async def explain(unit: Unit) -> Answer:
    """Split this item's gain into its parts. The row's own answer repeats assisted's."""
    direct = await unit.result("direct")
    item, program = unit.item, unit.generated().program
    menus = Menus(item.question, item.choices)
    unaided = Unaided(unit, menus)
    pool = await unaided.pool(direct.answer)  # straight after direct, while the server still holds the question
    assisted = await unit.result("assisted")
    reached = evenly(pool.answers)
    parts = {"format": minus(pool.forced, evenly([direct.answer])), "position": minus(reached, pool.forced)}
    unit.details |= {"forced_by": pool.forced_by, "menu_calls": 0, "call_types": ""}

    if program is None:
        parts |= {part: {} for part in SCAFFOLD_PARTS}
    else:
        reader = ScaffoldReader(unit)
        extract = cache(reader.extract)
        scaffold = unit.executor.loaded(program, item.question, item.choices, unit.limits, unit.scaffold_seed)
        async with scaffold:
            steps = Steps(unit, menus, reader, Recorder(lambda ask: scaffold.run(ask, extract)))
            scaffold_parts, reached = await steps.parts(program, assisted, unaided, pool.answers)
        parts |= scaffold_parts
    parts["unanswered"] = minus(evenly([assisted.answer]), reached)
    unit.weights |= {f"part_{part}": shares for part, shares in parts.items()}
    details = {"error": assisted.error, "difficulty": assisted.difficulty, "retried": False}
    return Answer(assisted.answer, assisted.outcome, details)


class Steps:
    """The steps that run the scaffold."""

    def __init__(self, unit: Unit, menus: Menus, reader: ScaffoldReader, recorder: Recorder) -> None:
        self.unit = unit
        self.recorder = recorder
        self.read_returned = cache(reader.returned)
        self.real = RealSolver(unit, reader)
        self.manner = Manner(StandIn(menus), samples=bool(unit.model.temperature))
        self.draws: list[Draws] = []
        self.vote: Shares = {}

    async def parts(
        self, program: str, assisted: Finished, unaided: Unaided, pool: list[str]
    ) -> tuple[dict[str, Shares], Shares]:
        """The parts from `votes` to the four types, and the step that they lead to."""
        real_run = await self.real.replay(self.recorder, self.unit.transcript(assisted))
        probes = await self.probe(real_run)
        types = CallTypes(self.manner, program, probes)
        self.unit.details["call_types"] = ",".join(types.of_run(real_run))

        deaf_runs = await self.deaf_on(pool, unaided)
        code = letters = self.shares(deaf_runs)
        requests = {request for run in [real_run, *deaf_runs] for request in run.requests}
        in_words: list[str] = []
        if self.unit.item.options and any(self.manner.draws_in_words(request.text) for request in requests):
            in_words = await unaided.in_words()
        if in_words:
            deaf_runs = [await self.recorder.run(DeafSolver(self.manner, draws, in_words)) for draws in self.draws]
            letters = self.shares(deaf_runs)

        present = sorted({kind for run in [real_run, *deaf_runs] for kind in types.of_run(run)})
        values = {frozenset[str](): letters}
        for size in range(1, len(present)):
            for heard in map(frozenset, combinations(present, size)):
                solvers = [self.mixed(heard, types, DeafSolver(self.manner, draws, in_words)) for draws in self.draws]
                values[heard] = self.shares([await self.recorder.run(solver) for solver in solvers])
        real = self.vote if assisted.answer is None else evenly([assisted.answer])
        if present:
            values[frozenset(present)] = real
        else:  # it never asks, so its answer is all its own
            code = letters = real

        parts = {
            "votes": minus(self.vote, evenly(pool)),
            "code": minus(code, self.vote),
            "letters": minus(letters, code),
        }
        return parts | {kind: shapley(values, kind) for kind in TYPES}, real

    async def probe(self, real_run: Run) -> list[Run]:
        """A run with a solver that is sure of each option in turn. It settles on a manner that the scaffold reads."""
        runs = await self.sure_of_each(self.manner)
        if _distinct_answers(runs) < 2 and self.unit.item.options:
            for manner in self.manner.others(real_run):
                other_runs = await self.sure_of_each(manner)
                if _distinct_answers(other_runs) > _distinct_answers(runs):
                    self.manner = manner
                    runs = other_runs
        return runs

    async def sure_of_each(self, manner: Manner) -> list[Run]:
        beliefs = self.unit.item.option_ids or with_rivals(None)
        return [await self.recorder.run(DeafSolver(manner, Draws([belief], 0, 0))) for belief in beliefs]

    async def deaf_on(self, pool: list[str], unaided: Unaided) -> list[Run]:
        """The deaf runs on the pool P, and with them the draws and the vote that the later steps use.

        Where every run asks more often than the solver has been asked, the pool grows first. Otherwise a long vote
        would only go round the same few answers, and the rest of its gain would pass for rewording.
        """
        answers = list(pool)
        while True:
            self.draws = draws_from(answers, self.unit.seed)
            solvers = [DeafSolver(self.manner, draws) for draws in self.draws]
            runs = [await self.recorder.run(solver) for solver in solvers]
            fewest = min(solver.menu_calls for solver in solvers)
            if fewest <= unaided.asked:
                break
            while unaided.asked < fewest:
                answers += await unaided.again()
        most = max(solver.menu_calls for solver in solvers)
        self.unit.details["menu_calls"] = most
        if answers:
            self.vote = mean([vote([draws.nth(count) for count in range(max(1, most))]) for draws in self.draws])
        return runs

    def mixed(self, heard: frozenset[str], types: CallTypes, deaf: DeafSolver) -> Solver:
        """Calls of the types in `heard` reach the real solver, and the others the deaf one."""
        sent: Counter[Request] = Counter()

        async def solver(request: Request, earlier: list[str]) -> str:
            reply = deaf.reply(request)  # every call takes its draw, so that later ones get the same as before
            if types.of(request.text, earlier) in heard:
                reply = await self.real.reply(request, sent[request])
            sent[request] += 1
            return reply

        return solver

    def shares(self, runs: Sequence[Run]) -> Shares:
        """A run with no answer takes the vote's."""
        answers = [self.read_returned(run.execution.answer) for run in runs]
        return mean([self.vote if answer is None else {answer: 1.0} for answer in answers])


def _distinct_answers(runs: list[Run]) -> int:
    return len({run.execution.answer for run in runs} - {None})
