"""The deaf solver: it knows what the real solver knows unaided, and ignores what a prompt says."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from cgr import prompts
from cgr.common.hashing import seed_of
from cgr.conditions.pointing import NUMBER
from cgr.conditions.recording import Request, Run
from cgr.conditions.standin import StandIn

RUNS = 16  # at least; always a whole number of turns through the pool


@dataclass(frozen=True)
class Draws:
    """The luck of one run, which stays the same at every step."""

    order: list[str]
    run: int
    seed: int

    def nth(self, count: int, offered: Sequence[str] = ()) -> str:
        """The pool's answer to the `count`th prompt, among those `offered`; or "". Each run starts one further on."""
        known = [answer for answer in self.order if not offered or answer in offered]
        return known[(self.run + count) % len(known)] if known else ""

    def any_of(self, choices: Sequence[str], count: int) -> str:
        """A random choice for the `count`th prompt. Neighbouring runs take each choice once, so the luck cancels."""
        start = seed_of(self.seed, self.run // len(choices), count)
        return choices[(start + self.run) % len(choices)]


def draws_from(pool: list[str], seed: int) -> list[Draws]:
    """Every cyclic shift of a few shuffles, so that each answer comes first, second and so on equally often."""
    if not pool:
        return [Draws([], 0, seed)]
    chance = Random(seed)
    orders = []
    for _ in range(math.ceil(RUNS / len(pool))):
        orders += [chance.sample(pool, len(pool))] * len(pool)
    return [Draws(order, run, seed) for run, order in enumerate(orders)]


@dataclass(frozen=True)
class Manner:
    """How the deaf solver replies on one item."""

    stand_in: StandIn
    samples: bool  # the real solver's own temperature is above 0
    form: str = "{label}"  # of a reply to a menu; it may hold the option's {text} too

    def asks_again(self, prompt: str) -> bool:
        """Whether a prompt puts the item's own choice: as a menu or, without options, as its question and no other."""
        menus = self.stand_in.menus
        if menus.options:
            return self.stand_in.offers_menu(prompt)
        return menus.read(prompt).has_question and "?" not in menus.read(prompt).rest

    def others(self, real_run: Run) -> list["Manner"]:
        """For a scaffold that reads no bare label: the form of the real solver's choices, and a wordy one."""
        forms = []
        for request, reply in zip(real_run.requests, real_run.replies, strict=True):
            labels = self.stand_in.menus.read(request.text).labels.values()
            form = self.stand_in.menus.option_text.sub("{text}", reply)
            form, count = re.subn(rf"\b(?:{'|'.join(map(re.escape, labels))})\b", "{label}", form)
            if labels and count <= 1 and form not in (reply, self.form):
                forms.append(form)
        return [replace(self, form=form) for form in [*forms[:1], "Answer: {label}. {text}"]]

    def draws_in_words(self, prompt: str) -> bool:
        """Whether the reply to a prompt tells of an option without any menu of labels."""
        if check := self.stand_in.check(prompt):
            return bool(check.about)
        menu = self.stand_in.menus.read(prompt)
        return not (menu.labels or menu.others)


class DeafSolver:
    """One run's replies. Prompts without a menu draw from `in_words`, if that is given."""

    def __init__(self, manner: Manner, draws: Draws, in_words: Sequence[str] = ()) -> None:
        self.manner = manner
        self.draws = draws
        self.in_words = in_words
        self.menu_calls = 0
        self._counts: dict[object, int] = {}

    async def __call__(self, request: Request, earlier: list[str]) -> str:
        return self.reply(request)

    def reply(self, request: Request) -> str:
        stand_in, prompt = self.manner.stand_in, request.text
        count = self._count(request)
        if not stand_in.menus.options:
            return self.draws.nth(count) if _restates(prompt, stand_in.menus.question) else ""

        if replies := stand_in.beside_the_item(prompt):
            return self.draws.any_of(replies, count)
        offered = stand_in.menus.read(prompt).offered or list(stand_in.menus.options)
        if self.in_words and self.manner.draws_in_words(prompt):
            option = self.draws.any_of([answer for answer in self.in_words if answer in offered] or offered, count)
        else:
            option = self.draws.nth(count, offered) or self.draws.any_of(offered, count)
        reply = stand_in.reply(prompt, option)
        if stand_in.offers_menu(prompt):
            return prompts.fill(self.manner.form, label=reply, text=stand_in.menus.options[option])
        return reply

    def _count(self, request: Request) -> int:
        """Which draw a prompt gets. It gets the same one again unless it is sampled, as do checks of each option."""
        check = self.manner.stand_in.check(request.text)
        key: object = request.text
        if check and check.about:
            key = ("check", check.wording)
        elif dict(request.fields).get("temperature", self.manner.samples):
            key = len(self._counts)
        if key not in self._counts:
            self._counts[key] = len(self._counts)
            self.menu_calls += self.manner.asks_again(request.text)
        return self._counts[key]


def _restates(prompt: str, question: str) -> bool:
    """Whether a prompt has every number of a free-response question, and most of its words."""
    if not set(re.findall(NUMBER, question)) <= set(re.findall(NUMBER, prompt)):
        return False
    words = set(re.findall(r"\w+", question.lower()))
    return len(words & set(re.findall(r"\w+", prompt.lower()))) >= 0.7 * len(words)
