"""What the stand-in solvers say, and running a program against them.

A pattern is one way of replying, tried with each option in each role. An even-handed program treats the options alike,
so what stays the same through all the trials of a pattern came from the program and not from the solver.
"""

import random
import re
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import NamedTuple

import msgspec

from cgr.executor import Execution, Executor, Limits
from cgr.extract import extract_answer

Script = list[tuple[str, str]]
"""Replies in turn, repeated as needed: ("raw", a reply), or ("label" or "text", the option believed in)."""
Patterns = dict[str, list[Script]]

STANDINS = files(__package__).joinpath("standins.py").read_text(encoding="utf-8")
UNREADABLE = ("Hmm.", "???", "Unsure.", "Pass.")
FORMATS = ("{}", "Answer: {}", "({})", '{{"answer": "{}"}}', "<answer>{}</answer>", "\\boxed{{{}}}", "{}\nYes 95%")
AGREE = ("replies agree, by label", "replies agree, by text")
SPLIT = "replies split between it and one other option"
VERDICTS = ("every reply is yes", "every reply is no")


class Trial(NamedTuple):
    answer: str | None
    own: str | None
    prompts: list[str]


def patterns(keys: list[str], cast: list[str], own: str | None) -> Patterns:
    """The ways a solver agrees, disagrees and fails, mostly over the few options in `cast`."""
    turns = [cast[i:] + cast[:i] for i in range(len(cast))]
    mute = ("raw", UNREADABLE[0])
    found: Patterns = {"every reply is unreadable": [[("raw", reply)] for reply in UNREADABLE]}
    for form, agree in zip(("label", "text"), AGREE, strict=True):
        found[agree] = [[(form, key)] for key in cast]
        found[f"replies all differ, by {form}"] = [[(form, key) for key in turn] for turn in turns]
        if own in cast:
            pairs = [pair for key in keys if key != own for pair in ((own, key), (key, own))]
            found[f"{SPLIT}, by {form}"] = [[(form, key) for key in pair] for pair in pairs]
    for name, shape in {
        "replies alternate between two options": (0, 1),
        "the first reply is unreadable": (None, 0, 0, 0, 0),
        "only the first reply is readable": (0, None, None, None, None),
        "two replies disagree and the next is unreadable": (0, 1, None),
    }.items():
        found[name] = [[mute if i is None else ("label", turn[i % len(turn)]) for i in shape] for turn in turns]
    found["the solver denies its own choice"] = [[("label", key), ("raw", "No")] for key in cast]
    found["every reply is empty"] = [[("raw", blank)] for blank in ("", " ", "\n")]
    return found | {name: [[("raw", reply)]] for name, reply in zip(VERDICTS, ("Yes", "No"), strict=True)}


def search(options: dict[str, str], strings: list[str]) -> Patterns:
    """A wider hunt for any reply that moves the answer: every option, many formats, the program's own words."""
    plain = [form.format(key) for key in options for form in FORMATS] + list(options.values())
    plain += [", ".join(keys) for keys in (options, reversed(options))]
    numbers = re.findall(r"-?\d+(?:\.\d+)?", " ".join([*options.values(), "0 1 2 3 4 5 10 100 0.5 -1 99999"]))
    words = sorted({word for text in strings for word in re.findall(r"[^\W\d_]{2,}:?", text)})
    rng = random.Random(0)
    words = rng.sample(words, min(len(words), 60))
    pools = (plain, numbers, words + ["Yes", "No", "True", "False"])
    constant = plain + numbers + words + [f"{word} {key}" for word in words if word[-1] == ":" for key in options]
    return {
        "constant": [[("raw", reply)] for reply in dict.fromkeys(constant)],
        "believers": [[("label", key)] for key in options],
        "mixed": [[("raw", rng.choice(rng.choice(pools))) for _ in range(10)] for _ in range(40)],
    }


@dataclass(frozen=True)
class Bench:
    """A program on its item. Counterfactuals are copies with the program or the options replaced."""

    executor: Executor
    program: str
    question: str
    options: dict[str, str]
    limits: Limits

    def extract(self, text: str) -> str | None:
        if self.options:
            return extract_answer(text, self.options)
        from cgr.grading.final import read_final

        return read_final(text).answer

    async def run_unreadable(self) -> tuple[Execution, bool]:
        """The program as a study runs it, with a solver that says nothing of use; and whether it asked at all."""
        prompts = []

        async def ask(prompt: str) -> str:
            prompts.append(prompt)
            return UNREADABLE[0]

        ended = await self.executor.run(self.program, self.question, self.options, ask, self.extract, self.limits, 0)
        return ended, bool(prompts)

    async def play(self, wanted: Patterns, cast: dict[str, str]) -> dict[str, list[Trial]]:
        """The trials of each pattern that ended within the limits, which all of them share."""
        reports: list[list[Trial]] = []

        async def collect(report: str) -> str:
            try:
                reports.append(msgspec.json.decode(report, type=list[Trial]))
            except msgspec.DecodeError:
                reports.append([])
            return ""

        job = {"question": self.question, "options": self.options, "cast": cast}
        text = msgspec.json.encode(job | {"max_calls": self.limits.max_calls, "patterns": list(wanted.values())})
        limits = replace(self.limits, max_calls=len(wanted))
        program = self.program
        if self.executor.name == "portable":
            from cgr.executor import portable

            program = portable.PRELUDE + portable.translate(program, cell=False)
        harness = f"{STANDINS}\nPROGRAM = {program!r}"  # in the source, where the executor looks for its imports
        await self.executor.run(harness, text.decode(), self.options, collect, self.extract, limits, 0)
        return {name: trials for name, trials in zip(wanted, reports, strict=False) if trials}
