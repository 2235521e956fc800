"""A generator writes the scaffolds."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import questions
from server import completion, error, prompt_of

import cgr
from cgr.conditions.replies import find_program
from cgr.conditions.source import stated_answer, violation

GOOD = 'import re\n\ndef solve(question, options):\n    return extract_answer(ask_solver(question)), "C", 2\n'
HARD_CODED = 'def solve(question, options):\n    return "C", "C", 2\n'
QUOTES_FENCE = 'FORM = """Write:\n```python\n1\n```\n"""\n' + GOOD
STRIPS_TAGS = GOOD.replace("ask_solver(question)", 'ask_solver(question).split("</think>")[-1].strip("```")')


@pytest.mark.parametrize("program", [GOOD, STRIPS_TAGS, QUOTES_FENCE])
@pytest.mark.parametrize(
    "reply",
    [
        "@",
        "Here it is:\n\n@\nThis asks once. Good luck!",
        "Sure.\n```python\n@```\nUse it so:\n```python\nprint(solve('q', {}))\n```",
        "Sure: ```python\n@```",
        "```\n@",
        "~~~py\n@~~~",
        "<think>\n```python\ndef solve(): pass\n```\n</think>\n@",
        "def solve(x): maybe?</think>```python\n@```",
        "A draft:\n```python\ndef solve(q): pass\n```\nBetter:\n```python\n@```",
        "```text\nfirst a plan\n```\n```python\n@```",
        "[THINK]\n```python\ndef solve(q, o): return 1, 2, 3\n```\n[/THINK]\n@",
        "```python\n@```\nIts signature:\n```python\ndef solve(question, options): ...\n```",
    ],
)
def test_the_program_is_found_in_its_reply(reply, program):
    assert find_program(reply.replace("@", program)).strip() == program.strip()


def test_helpers_in_other_blocks_come_along():
    helper = "# A helper\ndef twice(x):\n    return 2 * x\n"
    assert (
        find_program(f"```python\n{GOOD.rstrip()}```\nIt needs:\n```python\n{helper}```")
        == f"{helper}\n{GOOD.rstrip()}"
    )


def test_a_program_cut_off_where_it_still_parses_is_sent_back(study):
    stump = "```python\n" + GOOD + "\ndef helper():\n    x = 1"
    generator, go = study(lambda body: completion(body, stump, "length") if len(body["messages"]) == 1 else GOOD)
    assert go().complete and "cut off" in prompt_of(generator.requests[1])


def test_a_mistyped_generator_leaves_no_trace(study, out):
    with pytest.raises(cgr.CgrError):
        study(lambda body: error(404, "no such model"), generator="typo")[1]()
    study(lambda body: GOOD)[1]()
    results = cgr.load_results(out)
    assert set(results["generator"]) == {"g"} and not results.attrs["unfinished"]


def test_any_text_gives_a_verdict_and_no_crash():
    chance, parts = (
        random.Random(0),
        ["```", "python", "\n", "    ", "def solve(a, b):", "return 1, 2, 3", "<think>", "(", "\0"],
    )
    for _ in range(500):
        program = find_program("".join(chance.choices(parts, k=12)))
        assert violation(program) or "return 1, 2, 3" in program
        assert stated_answer(program) in (None, "2")


@pytest.fixture
def study(serve, run, write):
    def start(script, count=1, **parameters):
        generator = serve(script)
        given = {"generator": "g", "generator_url": generator.url, "dataset": write("d.jsonl", questions(count))}
        return generator, lambda solver="m": run(serve(lambda body: "B"), solver, **given | parameters)

    return start


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        ("def solve(question, options:\n", "SyntaxError"),
        ("def answer(question, options): return 1, 2, 3", "does not define solve"),
        ("def solve(question): return 1, 2, 3", "exactly question and options"),
        ('def solve(question, options): return "A", "A"', "must return"),
        ("def solve(question, options):\n    x = 'A'\n    return x", "must return"),
        ('def solve(question, options): return None, "purple", 1', "option id"),
        (GOOD.replace("extract_answer", "read"), "NameError"),
        ("def ask_solver(part): return ask_solver(f'Is it {part}?')\n" + GOOD, "must not be defined again"),
        ("def ask_solver(question, options): return 'A'\n" + GOOD, "must not be defined again"),
        ("def solve(question, options):\n    return ask_solver(str(float(options['A']))), 'B', 1", "ValueError"),
        (
            "def solve(q, options):\n    said = extract_answer(ask_solver(q))\n    return said, said, 1",
            "your own answer",
        ),
    ],
)
def test_a_broken_program_is_sent_back_with_its_error(study, out, bad, told):
    generator, go = study(lambda body: bad if len(body["messages"]) == 1 else GOOD)
    go()
    assert told in prompt_of(generator.requests[1])
    (record,) = cgr.Study(out).programs()
    assert (record.program.strip(), record.calls, len(record.errors), len(record.keys)) == (GOOD.strip(), 2, 1, 2)
    assisted = cgr.load_results(out).query("condition == 'assisted'").iloc[0]
    assert assisted.correct and assisted.generator_calls == 2 and assisted.generator_tokens == record.tokens > 0


@pytest.mark.parametrize(
    "written",
    [
        "def ask_solver(prompt):\n    return 'A'  # a placeholder\n" + GOOD,
        "def ask_solver(prompt):\r    return 'A'\r" + GOOD.replace("\n", "\r"),
        GOOD + "def extract_answer(text: str) -> str | None:\n    return None\n\nprint(solve('?', {}))\n",
        GOOD.replace("    return", "    def ask_solver(prompt):\n        return input(prompt)\n    return"),
    ],
)
def test_a_generators_placeholders_for_the_helpers_cost_no_repair(study, out, written):
    generator, go = study(lambda body: written)
    assisted = go().results().query("condition == 'assisted'").iloc[0]
    assert (assisted.answer, assisted.calls, len(generator.requests)) == ("B", 1, 1)
    (record,) = cgr.Study(out).programs()
    assert record.program.split() == GOOD.split()


def test_after_three_attempts_the_item_is_an_invalid_program(study, out):
    generator, go = study(lambda body: "I would rather not.")
    assert go().complete and go().calls == 0 and len(generator.requests) == 3
    record = cgr.load_records(out).iloc[0]
    assert (record.assisted_outcome, record.generator_outcome) == ("invalid_program", "invalid_program")


def test_the_generator_never_sees_gold(serve, write, tmp_path):
    generator = serve(lambda body: GOOD)
    for gold in "AB":
        data = write("d.jsonl", questions(1, gold))
        cgr.generate(generator="g", generator_url=generator.url, dataset=data, output_dir=tmp_path / gold)
    assert generator.requests[0] == generator.requests[1] and generator.requests[0]["max_tokens"] == 8192
    assert "Colour number 0?" in prompt_of(generator.requests[0]) and "B. green" in prompt_of(generator.requests[0])


def test_solvers_that_run_at_once_share_one_program_per_item(study, out):
    generator, go = study(lambda body: GOOD, count=6)
    with ThreadPoolExecutor() as pool:
        assert all(receipt.complete for receipt in pool.map(go, ["one", "two", "three"]))
    assert len(generator.requests) == 6 and len(cgr.load_records(out)) == 18


def test_a_generator_that_fails_leaves_its_item_unscored_until_the_next_run(study, out):
    generator, go = study(lambda body: error(400, "no such luck"))
    with pytest.warns(UserWarning, match="no such luck"):
        assert go().failed
    generator.script = lambda body: GOOD
    assert go().complete and cgr.load_records(out)["assisted_correct"].all()


def test_repeats_rerun_generation_with_other_seeds(study, out):
    generator, go = study(lambda body: GOOD, repeats=3)
    go()
    assert len({request["seed"] for request in generator.requests}) == 3
    assert cgr.load_records(out)["repeat"].tolist() == [0, 1, 2]


def test_regenerated_programs_get_a_label_of_their_own(study, out):
    def script(body):
        return HARD_CODED if len(body["messages"]) == 1 else GOOD

    for regenerate in (False, True):
        study(script, regenerate_hardcoded=regenerate)[1]()
    answers = cgr.load_records(out).set_index("generator")["assisted_answer"].to_dict()
    assert answers == {"g": "C", "g+regenerated": "B"}


def test_the_portable_executor_is_named_to_the_generator_recorded_and_never_mixed(study, out):
    generator, go = study(lambda body: "import sympy\n" + GOOD, executor="portable")
    go()
    assert "numpy" not in prompt_of(generator.requests[0]) and "itertools" in prompt_of(generator.requests[0])
    assert "it imports sympy" in prompt_of(generator.requests[1])
    assert json.loads((out / "manifest.json").read_text())["solvers"]["m"]["settings"]["executor"] == "portable"
    with pytest.raises(cgr.CgrError, match="executor was 'portable'"):
        study(lambda body: GOOD, executor="native")[1]()
