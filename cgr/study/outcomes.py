"""How a unit can end, and the version of the rules that decide it."""

RULES = 3
"""The version of all that turns replies into rows: the conditions' logic, the extractor, the grader and the outcomes.

Raise it with any change that can alter a row. tests/test_versions.py fails until you do.
"""

UNREADABLE = ("no_answer", "truncated")
PROGRAM_FAILURES = ("invalid_program", "program_error", "timeout", "call_limit")
WRONG = (*UNREADABLE, "context_overflow", *PROGRAM_FAILURES)
"""Scored as wrong, and in the denominator. Nothing falls back to a guess."""

UNSCORED = ("api_error", "unsupported", "filtered", "needs_rerun")
"""No fault of the model's, so never scored: a comparison drops the item from every channel."""

OUTCOMES = ("answered", *WRONG, *UNSCORED)

UNFINISHED = ("api_error", "needs_rerun")
"""The next run tries these again."""

REMOVED = "removed"
"""No outcome: a row that says so takes the earlier rows of its unit out of the study."""
