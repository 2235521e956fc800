"""What the stand-in solvers say.

A pattern is one way of replying, tried with each option in each role. An even-handed program treats the options alike,
so what stays the same through all the trials of a pattern came from the program and not from the solver.
"""

import math
import random
import re
from functools import cache
from typing import Any, NamedTuple

Script = list[tuple[str, Any]]
"""Replies in turn, repeated as needed: ("raw", a reply), ("label" or "text", an option) or ("guess", n)."""
Patterns = dict[str, list[Script]]

UNREADABLE = ("Hmm.", "???", "Unsure.", "Pass.")
FORMATS = ("{}", "Answer: {}", "({})", '{{"answer": "{}"}}', "<answer>{}</answer>", "\\boxed{{{}}}", "{}\nYes 95%")
AGREE = ("replies agree, by label", "replies agree, by text")
SPLIT = "replies split between it and one other option"
VERDICTS = ("every reply is yes", "every reply is no")
GUESSES = 60  # runs with a random guesser: a whole number of turns through 2, 3, 4, 5, 6 or 10 options
GUESSED_CALLS = 16  # after these, its guesses repeat


class Trial(NamedTuple):
    answer: str | None
    own: str | None
    prompts: list[str]  # less the question
    outcome: str


Played = dict[str, list[Trial]]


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


@cache
def guessers(options: int) -> list[Script]:
    """Scripts of random guesses, spread evenly so that the luck cancels.

    They come in rounds of one script for each option. Within a round every call takes each option once, and over the
    rounds a later call lies equally often at each distance from the first.
    """
    chance, rounds = random.Random(0), math.ceil(GUESSES / options)
    scripts: list[Script] = [[] for _ in range(rounds * options)]
    for call in range(GUESSED_CALLS):
        distances = chance.sample(range(rounds), rounds) if call else [0] * rounds
        # A prompt may offer fewer things than there are options. These numbers spread over such menus too.
        multiples = chance.sample(range(rounds), rounds)
        for number, script in enumerate(scripts):
            turn, shift = divmod(number, options)
            script.append(("guess", options * multiples[turn] + (distances[turn] + shift) % options))
    return scripts
