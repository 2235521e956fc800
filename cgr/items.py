"""The normalised item: the one shape that every dataset takes."""

from typing import Any

import msgspec


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """A question. Multiple choice has options and their flags; free response has `answer` instead."""

    id: str
    question: str
    options: list[str] = []
    option_ids: list[str] = []
    correct: list[bool] = []
    answer: str | None = None
    meta: dict[str, Any] = {}

    @property
    def choices(self) -> dict[str, str]:
        """Option id to text, as scaffolds and the extractor take them."""
        return dict(zip(self.option_ids, self.options, strict=True))

    @property
    def gold(self) -> list[str]:
        """The ids of the options that count as right."""
        return [key for key, flag in zip(self.option_ids, self.correct, strict=True) if flag]
