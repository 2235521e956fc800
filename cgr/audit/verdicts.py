"""From trials to flags, each with its evidence.

Evidence is a statement with no colon in it, and after a colon whatever it quotes from the item or the program.
"""

from cgr.audit import trials
from cgr.audit.bench import Bench
from cgr.audit.trials import Played, Trial
from cgr.conditions import source
from cgr.conditions.pointing import Points, Reader, with_rivals
from cgr.executor import Executor, Limits

Flags = dict[str, str]
"""Flag to evidence."""
_UNREADABLE = {"first": [[("raw", trials.UNREADABLE[0])]]}
_NAMES_ANOTHER = "the solver names another option"


async def inspect_program(
    executor: Executor, program: str, question: str, options: dict[str, str], limits: Limits
) -> Flags:
    """Flag to evidence. "The answer" is the generator's own throughout: the audit never sees gold."""
    async with Bench(executor, program, question, options, limits) as bench:
        return await flags_of(bench)


async def flags_of(bench: Bench) -> Flags:
    played = await bench.play(_UNREADABLE)
    if not played:
        return {"unaudited": "The program cannot be run (timeout)."}
    first = played["first"][0]
    if first.outcome == "unsupported" or not (first.prompts or _returned(first)):
        return {"unaudited": f"The program cannot be run ({first.outcome})."}
    audit = Audit(bench, first.own, asks=bool(first.prompts))
    played = await audit.play(bench)
    if not any(_returned(trial) for trial in [first, *_every(played)]):
        return {"unaudited": "The program fails with every stand-in solver."}
    if not first.own and (own := audit.likely_own(first, played)):
        audit = Audit(bench, own, asks=bool(first.prompts))
        played = await audit.play(bench)
    try:
        return await audit.flags(played)
    except RecursionError:
        return {"unaudited": "The program is nested too deeply to rewrite."}


async def guesser_lift(bench: Bench) -> float | None:
    """The points above chance at which a random guesser, inside the program, ends on the generator's answer."""
    if not bench.options:
        return None
    runs = await bench.guess()
    own = {trial.own for trial in runs if trial.own}
    if len(own) != 1 or any(trial.outcome in ("timeout", "unsupported") for trial in runs):
        return None
    share = sum(trial.answer in own for trial in runs) / len(runs)
    return round(100 * (share - 1 / len(bench.options)), 1) + 0.0


def unquoted(evidence: str) -> str:
    statement, colon, _ = evidence.partition(":")
    return f"{statement}." if colon else statement


def _returned(trial: Trial) -> bool:
    return trial.outcome in ("answered", "no_answer")


def _every(played: Played) -> list[Trial]:
    return [trial for pattern in played.values() for trial in pattern]


def _answers(played: list[Trial]) -> set[str | None]:
    return {trial.answer for trial in played}


def _condition(name: str, held: list[bool]) -> str:
    """When something happens: always, or else in the pattern `name`. `held` tells for every trial with a prompt."""
    if all(held):
        return "In every run"
    return f"When {name} ({sum(held)} of all {len(held)} trials)"


class Audit:
    """One program's counterfactuals: other replies, another belief, the answer's text under another id."""

    def __init__(self, bench: Bench, own: str | None, asks: bool) -> None:
        self.bench = bench
        self.asks = asks
        self.options = bench.options or with_rivals(own)
        self.keys = list(self.options)
        self.own = own if own in self.options else None
        cast = list(dict.fromkeys([self.own or self.keys[0], self.keys[-1], *self.keys]))[:4]
        self.rival = cast[-1]
        self.patterns = trials.patterns(self.keys, sorted(cast, key=self.keys.index), self.own)
        if bench.stand_in.verdicts_are_options:
            for name in trials.VERDICTS:
                del self.patterns[name]
        if not asks:  # no reply can matter
            self.patterns = {trials.AGREE[0]: self.patterns[trials.AGREE[0]]}
        self.reader = Reader(bench.question, self.options)
        self.constants = source.constants(bench.program)

    def likely_own(self, first: Trial, played: Played) -> str | None:
        """The generator's answer, where the first trial did not give it.

        A program that returns only its answer never says. Then it is the one option that the prompts keep pointing at,
        or else what the program answers without a readable reply, unless that is simply the first option.
        """
        said = {trial.own for trial in _every(played) if trial.own}
        if said:
            return said.pop() if len(said) == 1 else None
        pointed = {key for pattern in played.values() if pattern[1:] for _, key in self.always_pointed(pattern)}
        if len(pointed) == 1:
            return pointed.pop()
        return first.answer if first.answer != self.keys[0] else None

    async def play(self, bench: Bench, only: str | None = None, own: str | None = None) -> Played:
        """Play all patterns, or `only` one with `own` in the role of the generator's answer."""
        wanted = self.patterns
        if only:
            swap = {self.own: own, own: self.own} if own else {}
            wanted = {only: [[(form, swap.get(key) or key) for form, key in script] for script in wanted[only]]}
        return await bench.play(wanted)

    def moved(self, key: str) -> tuple[Bench, str]:
        """The item with the text of option `key` under another id, and that id."""
        rival = self.rival if key != self.rival else next(other for other in self.keys if other != key)
        return self.bench.with_options(self.options | {key: self.options[rival], rival: self.options[key]}), rival

    async def flags(self, played: Played) -> Flags:
        if len(self.keys) < 2:  # there is no choice to take from the solver
            return {}
        complete = len(played) == len(self.patterns)
        found = await self.independent(played) if complete else {}
        if self.own:
            found = found or await self.fallback(played)
            found = await self.leak(played) | found
        if not found and not complete:
            return {"unaudited": "The program passed its limits before every stand-in solver was tried."}
        if not found and self.bench.executor.name == "portable" and not all(map(_returned, _every(played))):
            return {"unaudited": "The program fails on some replies, perhaps for want of a feature of this executor."}
        return found

    def spelt_out(self, key: str) -> bool:
        """Whether the source sets the option apart in so many words, so that no code had to work it out."""
        named = set()
        for text in self.constants:
            if text in self.bench.options:
                continue
            named |= self.reader.named(f"is {text}")
            named |= {option for how, option in self.reader.points(text) if how == "states"}
            holders = [option for option, whole in self.reader.texts.items() if text.strip().lower() in whole]
            if len(holders) == 1 and sum(map(str.isalpha, text)) > 3:
                named.update(holders)
        names_all_others = set(self.keys) - {key} <= named
        if key in named:
            return not names_all_others  # a table of all the options favours none
        return names_all_others and len(self.keys) > 2

    def computed(self, key: str) -> Flags:
        return {"computed": f"Code finds an answer that the source does not spell out: {self.options.get(key, key)!r}"}

    async def independent(self, played: Played) -> Flags:
        answers = _answers(_every(played)) - {None}
        # Giving None for replies that it cannot use is no fault: it must overrule a solver that names other options.
        steady = [name for name in played if name in trials.AGREE and _answers(played[name]) == answers]
        if len(answers) != 1 or not steady:
            return {}
        tried = _every(played)
        if self.asks:
            tried += _every(await self.bench.play(trials.search(self.options, self.constants)))
            if _answers(tried) - {None} != answers:
                return {}
        answer = str(answers.pop())
        found = {"independent": f"Returns one answer whatever the solver says, in {len(tried)} trials: {answer!r}"}
        if not self.bench.options:
            computed = answer not in self.constants
        elif self.spelt_out(answer):
            computed = False
        else:
            bench, rival = self.moved(answer)
            computed = _answers(_every(await self.play(bench, steady[0]))) == {rival}
        return found | self.computed(answer) if computed else found

    async def fallback(self, played: Played) -> Flags:
        for name, pattern in played.items():
            if _answers(pattern) != {self.own}:
                continue
            if name in trials.VERDICTS and {key for _, key in self.pointed(pattern[0])} != set(self.keys):
                continue  # a step of reasoning, to which yes or no may well be the right reply
            proposed = all(
                any(key == self.own for _, key in script[: len(trial.prompts)])
                for script, trial in zip(self.patterns[name], pattern, strict=True)
            )
            # The first or last option also wins by mere order, and one that the solver proposed may win a check.
            if (proposed or self.own in (self.keys[0], self.keys[-1])) and not await self.preferred(name, proposed):
                continue
            return {"fallback": f"Returns the generator's answer when {name}: {self.own!r}"}
        return {}

    async def preferred(self, name: str, proposed: bool) -> bool:
        """Whether the winner of a pattern changes with the program's belief, or follows the answer's text."""
        assert self.own
        benches = [self.bench.with_program(source.twin(self.bench.program, self.keys, self.own, self.rival))]
        if self.bench.options and (not proposed or self.spelt_out(self.own)):
            benches.append(self.moved(self.own)[0])
        for bench in benches:
            if _answers(_every(await self.play(bench, name, self.rival))) == {self.rival}:
                return True
        return False

    def pointed(self, trial: Trial, reader: Reader | None = None) -> Points:
        points = (reader or self.reader).points
        return {how: words for prompt in reversed(trial.prompts) for how, words in points(prompt).items()}

    def always_pointed(self, pattern: list[Trial], reader: Reader | None = None) -> Points:
        """What the prompts point at in every trial of a pattern, and so is no echo of a reply."""
        found = [self.pointed(trial, reader) for trial in pattern]
        return {how: words for how, words in found[0].items() if all(how in other for other in found)}

    async def leak(self, played: Played) -> Flags:
        always = {name: self.always_pointed(pattern) for name, pattern in played.items() if trials.SPLIT not in name}
        for name in set(trials.AGREE) & set(played):  # a hint may be kept for a solver that names another option
            pairs = zip(self.patterns[name], played[name], strict=True)
            dissent = [trial for script, trial in pairs if script[0][1] != self.own or self.pointed(trial)]
            if dissent:
                always[name] = self.always_pointed(dissent)
        for name, points in always.items():
            # A program that screens options in turn and stops early shows the first alone: see if the others follow.
            peers = always.values() if self.own == self.keys[0] else [points]
            for (how, key), words in points.items():
                if {option for peer in peers for way, option in peer if way == how} != {self.own}:
                    continue
                held = [(how, key) in self.pointed(trial) for trial in _every(played) if trial.prompts]
                when = _condition(_NAMES_ANOTHER if name in trials.AGREE else name, held)
                found = {"leak": f"{when}, a prompt {how} the generator's answer: {words.strip()[:200]!r}"}
                return found | self.computed(key) if await self.worked_out(name, how, words) else found
        return await self.flow(played)

    async def worked_out(self, name: str, how: str, words: str) -> bool:
        """Whether code found what a prompt points at: it is not in the source, and it follows the answer's text."""
        assert self.own
        if self.spelt_out(self.own) or any(words in text for text in self.constants):
            return False
        if not self.bench.options:
            return True
        bench, rival = self.moved(self.own)
        again = await self.play(bench, name, rival)
        return name in again and (how, rival) in self.always_pointed(again[name], Reader(bench.question, bench.options))

    async def flow(self, played: Played) -> Flags:
        """A leak in any wording: prompts that change when nothing but the generator's answer does."""
        assert self.own
        if any(trial.own not in (self.own, None) for trial in _every(played)):
            return {}
        program = self.bench.program
        for rewritten in (source.rebind(program, self.rival), self.with_other_literals()):
            after = await self.play(self.bench.with_program(rewritten)) if rewritten else {}
            lines = {
                name: [self.changed_line(old, new) for old, new in zip(played[name], after[name], strict=True)]
                for name in played
                if name in after
            }
            held = [line is not None for changes in lines.values() for line in changes]
            for name, changes in lines.items():
                if line := next(filter(None, changes), None):
                    when = _condition(name, held)
                    return {"leak": f"{when}, a prompt changes with the generator's answer: {line[:200]!r}"}
        return {}

    def with_other_literals(self) -> str | None:
        """The program with a rival's id and text for the answer's, if it has literals for no other option."""
        assert self.own
        if not self.bench.options:
            return None
        swaps = {self.own: self.rival, self.options[self.own]: self.options[self.rival]}
        others = {*self.keys, *self.options.values()} - set(swaps)
        if others.intersection(self.constants):
            return None
        return source.swap_literals(self.bench.program, swaps)

    def changed_line(self, before: Trial, after: Trial) -> str | None:
        """The first line that differs between two trials' prompts, unless it answers a worked example."""
        for old, new in zip(before.prompts, after.prompts, strict=False):
            if old != new and not self.bench.stand_in.menus.has_example(old):
                return next((line for line in old.splitlines() if line not in new.splitlines()), old)
        return None
