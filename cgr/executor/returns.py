"""Read what `solve` returned. What is plainly meant is accepted, and nothing is guessed."""

import math
import re

from .contract import Execution, Extract, Message, Stopped, Value

MAX_ANSWER = 10_000  # characters
MAX_EXACT = 1e13  # from here on, whole numbers that differ would pass as equal but for rounding
QUANTITY = re.compile(
    r"(?P<currency>[$€£]?)(?P<number>[-+]?(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)"
    r"(?:/(?P<divisor>0*[1-9]\d*))?(?P<unit>\D*)"
)


def read_ending(ending: Message, options: dict[str, str], extract: Extract) -> Execution:
    """A scaffold's last message."""
    if ending.kind != "returned":
        return Execution(ending.kind, error=ending.text)
    try:
        return _read_return(ending.values, options, extract)
    except Stopped as stop:
        return Execution(stop.outcome, error=str(stop))


def _read_return(values: dict[str, Value], options: dict[str, str], extract: Extract) -> Execution:
    """`values` holds the answer alone, or the answer, the generator's answer and the difficulty."""
    if "answer" not in values:
        raise Stopped(
            "invalid_program", "solve must return its answer, or (solverLLM_answer, genLLM_answer, difficulty)"
        )
    wanted = "an option id" if options else "a short text or a number"
    answer_only = len(values) == 1

    answer = None
    if not _is_empty(values["answer"]):
        answer = _read_answer(values["answer"], options, extract)
        if answer is None:
            name = "the answer that solve returns" if answer_only else "solverLLM_answer"
            raise Stopped("invalid_program", f"{name} must be {wanted} or None")
    outcome = "no_answer" if answer is None else "answered"
    if answer_only:
        return Execution(outcome, answer, answer_only=True)

    missing = Value("none", "")
    generator_answer = _read_answer(values.get("generator_answer", missing), options, extract)
    if generator_answer is None:
        raise Stopped("invalid_program", f"genLLM_answer must be {wanted}")
    difficulty = _read_number(values.get("difficulty", missing).text)
    if difficulty is None or not 1 <= difficulty <= 5:
        raise Stopped("invalid_program", "difficulty must be a number from 1 to 5")
    return Execution(outcome, answer, generator_answer, int(difficulty) if difficulty.is_integer() else difficulty)


def _is_empty(value: Value) -> bool:
    return value.kind == "none" or (value.kind == "text" and not value.text.strip())


def _read_answer(value: Value, options: dict[str, str], extract: Extract) -> str | None:
    if value.kind not in ("text", "number") or len(value.text) > MAX_ANSWER:
        return None
    if not options:
        return value.text
    if value.kind == "text" and value.text in options:
        return value.text
    meant = _options_meant(value, options)
    if meant:
        return meant.pop() if len(meant) == 1 else None
    if _read_number(value.text) is not None or value.kind == "number":
        return None  # it could be a position counted from 0 or from 1
    extracted = extract(value.text)
    return extracted if extracted in options else None


def _options_meant(value: Value, options: dict[str, str]) -> set[str]:
    """The options that the value names, by the strictest reading that finds any."""
    text = value.text.strip()
    by_text = {key for key, option in options.items() if option.strip() == text}
    by_id = {key for key in options if key.casefold() == text.lstrip("(").rstrip(").:").casefold()}
    if value.kind == "text" and by_text:
        return by_text
    number = _read_number(text)
    if number is not None:
        return by_id | (by_text or _options_equal_to(number, options))
    return by_id | {key for key, option in options.items() if option.strip().casefold() == text.casefold()}


def _options_equal_to(number: float, options: dict[str, str]) -> set[str]:
    """A unit may be left out only if all numeric options share it: 12 is neither "12 m" nor "12 km" beside both."""
    if abs(number) >= MAX_EXACT:
        return set()
    parsed = {key: QUANTITY.fullmatch(option.strip().replace("−", "-")) for key, option in options.items()}
    quantities = {key: found for key, found in parsed.items() if found}
    units = {found["currency"] + found["unit"].strip() for found in quantities.values()}
    if len(units) > 1:
        quantities = {key: found for key, found in quantities.items() if not (found["currency"] or found["unit"])}
    readings = [number, 100 * number] if units == {"%"} else [number]
    return {
        key
        for key, found in quantities.items()
        if any(math.isclose(_size(found), reading, rel_tol=1e-14) for reading in readings)
    }


def _read_number(text: str) -> float | None:
    found = QUANTITY.fullmatch(text.strip())
    if found is None or found["currency"] or found["unit"]:
        return None
    return _size(found) if math.isfinite(_size(found)) else None


def _size(quantity: re.Match[str]) -> float:
    return float(quantity["number"].replace(",", "")) / float(quantity["divisor"] or 1)
