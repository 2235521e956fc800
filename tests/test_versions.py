"""A study is bound to explicit versions and to the templates that it used, never to the text of source files."""

import json
import random
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, questions
from server import completion

import cgr
from cgr import prompts
from cgr.common.hashing import digest
from cgr.conditions import BUILT_IN
from cgr.study.outcomes import RULES, UNFINISHED, UNSCORED, WRONG

BEHAVIOUR = {2: "4a5f0c9ea3143b226f24", 3: "4a5f0c9ea3143b226f24"}
"""What each version of the rules does to the replies below. Add a line for a new version; never edit one."""

OPENINGS = [
    "",
    "Hmm. ",
    "<think>Maybe A, or 7.</think>",
    "Not C. ",
    "First 3 * 4 = 12. ",
    '{"answer": "',
    "```python\nprint(",
]
CLAIMS = [
    "{}",
    "The answer is {}",
    "({})",
    "\\boxed{{{}}}",
    "Answer: **{}**",
    "答案是{}",
    "I would not say {}",
    "{} or D",
]
VALUES = ["B", "b", "C", "green", "12", "12.0", "12 km", "1/3", "0.333", "minus 12", "x = 12", "12, 13", "none"]
ENDINGS = ["", ".", '"}', ")\n```", " because it fits.", "\nWait, it is A.", " and then we"]
SCAFFOLDS = [
    "return extract_answer(ask_solver(question)), next(iter(options), 12), 2",
    "return ask_solver(question)",
    "return [extract_answer(ask_solver(f'{question} {options} {n}')) for n in range(3)][-1]",
    "return 1 / 0, 'B', 1",
    "while True: ask_solver(question)",
    "return None, 'B', 9",
]


def solver(body):
    """A reply that depends on who asks, and not on our prompts' wording."""
    text = json.dumps(body.get("messages"))
    chance = random.Random(f"{text[text.rfind('number ') :][:10]} {len(body['messages'])} {body.get('seed')}")
    said = chance.choice(OPENINGS) + chance.choice(CLAIMS).format(chance.choice(VALUES)) + chance.choice(ENDINGS)
    return completion(body, said, chance.choice(["stop", "stop", "stop", "length"]))


def test_the_version_of_the_rules_changes_with_what_they_do(serve, run, write, out):
    server = serve(solver)
    golds = ["12", "12 m", "1/3", "-12"]
    sums = [{"id": f"q{n}", "question": f"Sum number {n}?", "answer": golds[n % 4]} for n in range(120)]
    lines = [{"id": f"q{n}", "program": f"def solve(question, options):\n    {SCAFFOLDS[n % 6]}"} for n in range(120)]
    for name, rows, kind in (("choice", questions(120), "free"), ("sums", sums, "choice")):
        given = {"dataset": write(f"{name}.jsonl", rows), "programs": write("p.jsonl", lines), "max_calls": 4}
        fitting = [key for key, one in BUILT_IN.items() if one.items != kind and one.generated in (None, "program")]
        run(server, conditions="direct", **given)
        run(server, conditions=[key for key in fitting if key != "direct_logprob"], limit=12, **given)
    results = cgr.load_results(out)
    columns = ["dataset", "item_id", "condition", "outcome", "answer", "correct", "strict", "several", "calls"]
    columns += sorted(name for name in results if name.startswith("part_"))
    found = digest(results[columns].round(6).to_csv(), WRONG, UNSCORED, UNFINISHED)
    assert BEHAVIOUR.get(RULES) == found, "Rows have changed: raise RULES in cgr/study/outcomes.py, and add its line."


def test_a_comment_or_a_new_prompt_locks_no_study(serve, run, out, tmp_path):
    server = serve()
    run(server, limit=2, conditions="direct,cot")
    edited = shutil.copytree(ROOT / "cgr", tmp_path / "edited" / "cgr")
    for file in ("prompts.py", "extract/__init__.py", "grading/final.py"):
        (edited / file).write_text((edited / file).read_text() + '\nNEW = "Another prompt."  # and a comment\n')
    code = f"""import cgr, warnings; warnings.simplefilter("error", UserWarning); assert "edited" in cgr.__file__
receipt = cgr.run("m", solver_url={server.url!r}, limit=2, conditions="direct,cot", output_dir={str(out)!r})
assert (receipt.calls, receipt.reused, len(cgr.load_results({str(out)!r}))) == (0, 0, 4)"""
    subprocess.run([sys.executable, "-c", code], cwd=edited.parent, check=True)


def test_an_edited_template_is_refused_only_where_it_was_used(serve, run, monkeypatch):
    server = serve(lambda body: "B")
    run(server, limit=2, conditions="direct,cot")
    monkeypatch.setattr(prompts, "COT", ("Think: {question} {options}", "Think: {question}"))
    assert run(server, limit=2, conditions="direct").calls == 0
    with pytest.raises(cgr.CgrError, match="the template COT in cgr/prompts.py was edited"):
        run(server, limit=2, conditions="direct,cot")
    assert run(server, limit=2, conditions="direct,cot", replace=True).calls == 2
