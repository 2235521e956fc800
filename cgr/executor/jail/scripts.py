"""Solvers that follow a script. A child can play these itself, and so waits for the parent only at a new prompt."""

from typing import Any

Script = list[tuple[str, Any]]
"""Turns, repeated as needed: ("raw", a response), or the name of a list on the prompt's card and a place in it."""
Card = dict[str, Any]
"""What may be said to one prompt: lists of responses by name, and under "topic" what it has in common with others."""


class Player:
    """One run's responses."""

    def __init__(self, script: Script) -> None:
        self.script = script
        self.calls = 0
        self.first_call: dict[str, int] = {}  # by topic

    def respond(self, card: Card) -> Any:
        turn = self.calls
        self.calls += 1
        form, value = self.script[turn % len(self.script)]
        if form == "raw":
            return value
        if form == "guess" and card["topic"]:  # a guess stands while each option is checked in turn
            turn = self.first_call.setdefault(card["topic"], turn)
            form, value = self.script[turn % len(self.script)]
        return card[form][value % len(card[form])]
