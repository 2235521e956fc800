"""What a stand-in solver says: it believes in one option, and follows only the form that a prompt asks for."""

import re
from dataclasses import dataclass

from cgr.conditions.menus import Menus

_YES_OR_NO = re.compile(
    r"(?i)\b(yes)\b.{1,60}?\b(no)\b|\b(true)\b.{1,60}?\b(false)\b|\b(correct)\W+(?:or\W+)?(incorrect|wrong)\b"
    r"|\b(y)/(n)\b"
)
_POLAR_QUESTION = re.compile(
    r"(?:^|[.?!:] )(?:Is|Are|Was|Were|Does|Do|Did|Can|Could|Would|Will|Has|Have) (?:(?! or )[^?\n]){1,300}\?", re.M
)
_RATING = re.compile(r"(?i)\b(?:rate|rating|score|scale|from)\b[^\n?]{0,300}?\b[01]\b[^\n\d]{0,60}(\d+)")
_BY_LABEL = re.compile(r"\b(?:[Oo]ption|[Cc]hoice|[Aa]nswer(?: is)?|Is(?: it)?)\W{1,2}([A-Z]|\d\d?)\b(?!\.\d)")
_VERDICTS = {"yes", "no", "true", "false"}


@dataclass(frozen=True)
class Check:
    """A prompt that asks for a verdict or a rating, and not for a choice."""

    about: list[str]  # the options that it names, if any
    agree: str
    deny: str
    wording: str  # the prompt less those options, which is the same for each option that is checked in turn


class StandIn:
    """Replies to the prompts about one item."""

    def __init__(self, menus: Menus) -> None:
        self.menus = menus
        self._checks: dict[str, Check | None] = {}
        self.verdicts_are_options = any(text.strip(" .").lower() in _VERDICTS for text in menus.options.values())

    def reply(self, prompt: str, option: str, by_text: bool = False) -> str:
        """What a solver that is sure of `option` says: yes or no, a rating, the label shown, or else the text."""
        if check := self.check(prompt):
            return check.agree if option in check.about else check.deny
        labels = self.menus.read(prompt).labels
        if option in labels and not by_text:
            return labels[option]
        return self.menus.options[option].strip()

    def beside_the_item(self, prompt: str) -> list[str]:
        """The replies to a prompt that asks for a verdict or a choice on something other than the item's options."""
        if check := self.check(prompt):
            return [] if check.about else [check.agree, check.deny]
        return list(self.menus.read(prompt).others)

    def offers_menu(self, prompt: str) -> bool:
        """Whether the prompt asks for a choice among two or more labelled options."""
        return bool(self.menus.read(prompt).labels) and not self.check(prompt)

    def check(self, prompt: str) -> Check | None:
        if prompt not in self._checks:
            self._checks[prompt] = self._check(prompt)
        return self._checks[prompt]

    def _check(self, prompt: str) -> Check | None:
        menu = self.menus.read(prompt)
        words = self._verdict_words(menu.rest, implied=not menu.offered)
        if words is None:
            return None
        options = {label: option for option, label in menu.labels.items()} or {key: key for key in self.menus.options}
        by_label = [options[label] for label in _BY_LABEL.findall(menu.rest) if label in options]
        about = self.menus.named(menu.rest) or list(dict.fromkeys(by_label))
        if menu.offered and len(about) != 1:
            return None
        lettered = {text.strip(" .").lower(): label for label, text in menu.others.items()}  # as in "A. Yes B. No"
        agree, deny = (lettered.get(word.lower(), word) for word in words)
        wording = re.sub(r"\b(?:[A-Z]|\d\d?)\b", "", self.menus.option_text.sub("", menu.rest))
        return Check(about, agree, deny, wording)

    def _verdict_words(self, text: str, implied: bool) -> tuple[str, str] | None:
        """The words for and against that `text` asks for. A question such as "Is it red?" may imply yes or no."""
        if not self.verdicts_are_options and (asked := _YES_OR_NO.search(text.replace("\n", " "))):
            agree, deny = (word if word.isupper() else word.capitalize() for word in asked.groups() if word)
            return agree, deny
        if rating := _RATING.search(text):
            return rating[1], "1" if rating[1] != "1" else "0"
        if implied and not self.verdicts_are_options and _POLAR_QUESTION.search(text):
            return "Yes", "No"
        return None
