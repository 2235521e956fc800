"""Rival methods, and controls that each take one thing away from a scaffold."""

import re
from collections import Counter
from random import Random
from typing import Any

from cgr import prompts
from cgr.conditions.examples import as_turns
from cgr.conditions.menus import Menus
from cgr.conditions.options import movable, reordered
from cgr.conditions.paper import DIRECT, ask_directly, direct_template, scaffold_calls
from cgr.conditions.unit import SANDBOX, Answer, Condition, Unit
from cgr.datasets.items import Item
from cgr.extract import visible
from cgr.grading import vote_key
from cgr.models.calls import UnitFailed, total
from cgr.settings import Settings
from cgr.study.records import Reply

SAMPLING = 0.7
_FORMAT_REQUEST = re.compile(
    r"(?:^|(?<=[.?!] ))(?:(?:reply|respond|answer|finish|end|give)\b[^.?!\n]{0,40}"
    r"\b(?:letter|only|word|number|yes|sentence)|(?:one )?(?:letter|number|word) only|answer:$)[^.?!\n]{0,40}[.?!]?",
    re.I | re.M,
)


async def cot(unit: Unit, **fields: Any) -> Answer:
    """One call that reasons first."""
    template = unit.settings.cot_prompt or prompts.for_item(prompts.COT, unit.item)
    examples = as_turns(unit.examples(), template, "{reasoning} The answer is {answer}.")
    messages = [*examples, {"role": "user", "content": prompts.fill(template, unit.item)}]
    return unit.read(await unit.ask(messages, max_tokens=unit.settings.cot_tokens, **fields))


async def self_consistency(unit: Unit) -> Answer:
    """A vote over as many `cot` samples as the scaffold made calls, or over `samples` of them."""
    count = unit.settings.samples or max(1, (await unit.result("assisted")).calls)
    samples, votes, chance = [], [], unit.random()
    for _ in range(count):
        samples.append(await cot(unit, temperature=SAMPLING))
        leader = _vote([sample.answer for sample in samples], unit.item, chance)
        _, prompt_tokens, completion_tokens = unit.conversation.totals()
        votes.append((leader, total(prompt_tokens, completion_tokens)))
    if leader is not None:
        outcome = "answered"
    else:
        outcome = "truncated" if all(sample.outcome == "truncated" for sample in samples) else "no_answer"
    return Answer(leader, outcome, {"rule": "vote"}, votes=votes)


def _vote(answers: list[str | None], item: Item, chance: Random) -> str | None:
    """The commonest answer, as it was first spelt. Ties break at random."""
    counts: Counter[str] = Counter()
    spelt: dict[str, str] = {}
    units: dict[str, Any] = {}
    for answer in answers:
        if answer is not None:
            key = answer if item.options else vote_key(answer, units)
            counts[key] += 1
            spelt.setdefault(key, answer)
    if not counts:
        return None
    most = max(counts.values())
    return spelt[chance.choice(sorted(key for key in counts if counts[key] == most))]


async def direct_shuffled(unit: Unit) -> Answer:
    """Direct, with the options in another order. Options that speak of the others keep their meaning."""
    places = movable(unit.item)
    shown, own_letter = reordered(unit.item, unit.random().sample(places, len(places)))
    answer = await ask_directly(unit, shown)
    if answer.answer is not None:
        answer.answer = own_letter[answer.answer]
    return answer


async def hints_only(unit: Unit) -> Answer:
    """The scaffold's prompts pasted into one call, less the question, the options and the solver's own words."""
    unit.generated()
    calls = unit.transcript(await unit.result("assisted"))
    menus = Menus(unit.item.question, unit.item.choices)
    lines: list[str] = []
    for number, call in enumerate(calls):
        prompt = call.request["messages"][-1]["content"]
        menu = menus.read(prompt)
        text = menu.rest if menu.labels else menus.without_question(prompt)
        for earlier in calls[:number]:
            text = _without_echo(text, visible(earlier.reply.text).strip())
        lines += [line.strip() for line in _FORMAT_REQUEST.sub("", text).splitlines()]
    notes = "\n".join(line for line in dict.fromkeys(lines) if not re.fullmatch(r"\W*(\w+:)?\W*", line))
    return await _answer_with(unit, notes)


def _without_echo(text: str, reply: str) -> str:
    """Scaffolds quote a reply whole or its beginning. A short one cannot be told from the scaffold's own words."""
    start = text.find(reply[:30]) if len(reply) >= 30 else -1
    if start < 0:
        return text
    same = next((n for n, (a, b) in enumerate(zip(text[start:], reply, strict=False)) if a != b), len(reply))
    return text[:start] + text[start + same :]


def _notes(notes: str) -> str:
    return prompts.fill(prompts.NOTES, notes=notes) if notes else ""


async def _answer_with(unit: Unit, notes: str) -> Answer:
    return unit.read(await unit.ask(_notes(notes) + prompts.fill(direct_template(unit), unit.item)))


async def plan(unit: Unit) -> Answer:
    """Follow the generator's steps in prose, a call for each and one to answer, within a scaffold's calls."""
    record = unit.generated("plan")
    if record.program is None:
        raise UnitFailed("invalid_program", record.errors[-1])
    found = ""
    for step in record.program.splitlines()[: unit.settings.max_calls - 1]:
        reply = await unit.ask(prompts.fill(prompts.STEP, unit.item, notes=_notes(found.strip()), step=step))
        found += f"{step}\n{visible(reply.text).strip()}\n"
    return await _answer_with(unit, found.strip())


async def generic(unit: Unit) -> Answer:
    """One scaffold for all items: structure without the generator's knowledge."""
    return await unit.run(prompts.GENERIC_SCAFFOLD)


async def generator_direct(unit: Unit) -> Answer:
    """The generator answers alone."""
    record = unit.generated("answer")
    if record.program is None:
        raise UnitFailed("context_overflow", record.errors[-1])
    return unit.read(Reply(record.program, "length" if record.cut_off else "stop"))


async def null_random(unit: Unit) -> Answer:
    """The real scaffold, with a solver that picks an option at random."""
    chance, menus = unit.random(), Menus(unit.item.question, unit.item.choices)

    def pick(prompt: str) -> str:
        return chance.choice(list(_choices(menus, prompt).values()))

    return await unit.run(unit.program, pick)


async def null_matcher(unit: Unit) -> Answer:
    """The real scaffold, with a solver that picks the option that overlaps most with the rest of the prompt."""
    chance, menus = unit.random(), Menus(unit.item.question, unit.item.choices)

    def pick(prompt: str) -> str:
        menu, replies = menus.read(prompt), _choices(menus, prompt)
        rest = _words(f"{menus.question}\n{menu.rest}" if menu.has_question else menu.rest)
        words = {option: _words(menus.options[option]) for option in replies}
        overlap = {option: len(own & rest) / (len(own) or 1) for option, own in words.items()}
        return replies[chance.choice([option for option in replies if overlap[option] == max(overlap.values())])]

    return await unit.run(unit.program, pick)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\d+(?:\.\d+)?|[^\W\d]+", text.lower()))


def _choices(menus: Menus, prompt: str) -> dict[str, str]:
    """The options that a prompt offers, or else all of them, each with the reply that chooses it."""
    menu = menus.read(prompt)
    offered = [option for option in menus.options if option in menu.offered or not menu.offered]
    return {option: f"{menu.labels.get(option, option)}. {menus.options[option]}" for option in offered}


def _no_calls(settings: Settings, item: Item) -> float:
    return 0


_REASONING = ("cot_prompt", "cot_tokens", "shots", "COT")
_WITH_NOTES = ("direct_prompt", "DIRECT", "NOTES")

COT = Condition(cot, depends_on=_REASONING)
FIXED_VOTE = Condition(
    self_consistency, depends_on=(*_REASONING, "samples"), calls=lambda settings, item: settings.samples or 1
)
MATCHED_VOTE = Condition(self_consistency, needs=("assisted",), depends_on=FIXED_VOTE.depends_on, calls=scaffold_calls)
DIRECT_SHUFFLED = Condition(direct_shuffled, depends_on=DIRECT.depends_on, items="choice")
HINTS_ONLY = Condition(hints_only, needs=("assisted",), generated="program", depends_on=_WITH_NOTES)
PLAN = Condition(plan, generated="plan", depends_on=(*_WITH_NOTES, "STEP", "max_calls"), calls=scaffold_calls)
GENERIC = Condition(generic, depends_on=(*SANDBOX, "GENERIC_SCAFFOLD"), calls=lambda settings, item: 3.5)
GENERATOR_DIRECT = Condition(generator_direct, generated="answer", calls=_no_calls)
NULL_RANDOM = Condition(null_random, generated="program", depends_on=SANDBOX, items="choice", calls=_no_calls)
NULL_MATCHER = Condition(null_matcher, generated="program", depends_on=SANDBOX, items="choice", calls=_no_calls)
