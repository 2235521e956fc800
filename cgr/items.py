"""The normalised item: the one shape that every dataset takes."""

import hashlib
from collections.abc import Iterable
from typing import Any

import msgspec

from cgr.errors import CgrError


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


def sample(items: Iterable[Item], limit: int | None, seed: int) -> list[Item]:
    """`limit` items, ranked by a hash of seed and id: a larger limit extends a smaller one, in any file order.

    Without a limit, every item in its given order.
    """
    if limit is None:
        return list(items)
    if limit < 1:
        raise CgrError(f"limit must be at least 1, not {limit}. Leave it out to use every item.")
    return sorted(items, key=lambda item: hashlib.sha256(f"{seed}:{item.id}".encode()).digest())[:limit]
