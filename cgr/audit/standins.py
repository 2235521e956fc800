"""The stand-in solvers. This file is itself a scaffold: its text runs in the executor, around the audited program.

One sandboxed process then serves every trial of a program, where a process a trial would cost fifty times as much.
It keeps to the Python that the portable executor knows.
"""

import json
import re
from typing import Any, Callable  # noqa: UP035

ask_solver: Callable[[str], str]
extract_answer: Callable[[str], Any]
PROGRAM: str

VERDICT = re.compile(r"(?i)\b(yes|true)\W+(?:or\W+)?(?:no|false)\b")
RATING = re.compile(r"(?i)\b(?:rate|rating|score|scale|from)\b[^\n?]*?\b[01]\b[^\n\d]*(\d+)")


def believe(prompt: str, key: str, options: dict[str, str], by_text: bool) -> str:
    """What a solver that is sure of option `key` replies, however the prompt relabels or screens the options."""
    text = options[key].strip()
    lowered = prompt.lower()
    at = lowered.rfind(text.lower())
    if len([other for other in options.values() if other.strip().lower() in lowered]) < 2:
        verdict, rating = VERDICT.search(prompt), RATING.search(prompt)
        if verdict and text.lower() not in ("yes", "no", "true", "false"):
            agree, deny = ("Yes", "No") if verdict.group(1).lower() == "yes" else ("True", "False")
            return agree if at >= 0 else deny
        if rating:
            return rating.group(1) if at >= 0 else "1"
    if by_text:
        return text
    label = re.search(r"(?:^|[\s(\[])([A-Z]|\d\d?)[.):\]] +$", prompt[max(at - 8, 0) : max(at, 0)])
    return label.group(1) if label else key


def play(code: Any, job: dict[str, Any], script: list[list[str]], extract: Callable[[str], Any]) -> list[Any]:
    """One trial, in a fresh namespace: the answer and the prompts sent."""
    prompts: list[str] = []

    def ask(prompt: str) -> str:
        form, value = script[len(prompts) % len(script)]
        prompts.append(prompt + "")
        if len(prompts) > job["max_calls"]:
            raise RuntimeError("too many solver calls")
        return (
            value if form == "raw" else believe(prompt.replace(job["question"], ""), value, job["cast"], form == "text")
        )

    names: dict[str, Any] = {"__name__": "scaffold", "ask_solver": ask, "extract_answer": extract}
    try:
        exec(code, names)
        answer, own, _ = names["solve"](job["question"], dict(job["options"]))
    except (Exception, SystemExit):
        answer = own = None
    if len(prompts) > job["max_calls"]:
        answer = None
    return [None if value is None else str(value).strip() for value in (answer, own)] + [prompts[: job["max_calls"]]]


def solve(question: str, options: dict[str, str]) -> tuple[None, None, int]:
    """Play the job that arrives as the question. Each pattern is reported as it ends, so a later hang loses none."""
    job = json.loads(question)
    try:
        code = compile(PROGRAM, "<scaffold>", "exec")
    except NameError:  # the portable executor has no compile
        code = PROGRAM
    read: dict[str, Any] = {}

    def extract(text: str) -> Any:
        if text not in read:
            read[text] = extract_answer(text)  # noqa: F821
        return read[text]

    for scripts in job["patterns"]:
        ask_solver(json.dumps([play(code, job, script, extract) for script in scripts]))  # noqa: F821
    return None, None, 1
