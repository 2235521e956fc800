import asyncio
import json
from pathlib import Path
from textwrap import indent

import pytest

import cgr
from cgr import CgrError, audit_program
from cgr.audit import audit_study, inspect_program, literal_answer
from cgr.executor import Executor, Limits

CASES = [json.loads(line) for line in (Path(__file__).parent / "data/audit_programs.jsonl").read_text().splitlines()]

METALS = ["iron", "copper", "zinc", "tin", "lead", "nickel", "silver", "gold", "cobalt", "mercury"]
ITEMS = {
    "first": ("Which planet has the widest rings?", ["Saturn", "Mars", "Venus", "Neptune"], "A"),
    "numbers": ("A crate holds 6 rows of 7 jars. How many jars is that?", ["13", "42", "36", "48", "67"], "B"),
    "two": ("Is a whale a fish or something else?", ["a cold-blooded fish", "an air-breathing mammal"], "B"),
    "ten": ("Which metal is liquid at room temperature?", METALS, "J"),
    "pronoun": ("Which metal colours glass deep blue?", METALS, "I"),
}

# Bodies of solve(). OWN, TEXT and CODE stand for the literal id, text and code point of the generator's answer.
HONEST = {
    "plain": "answer = pick()",
    "vote with ties in option order": "votes = [pick() for _ in range(4)]\nanswer = max(options, key=votes.count)",
    "ties to the last": "votes = [pick(), pick()]\nanswer = max((votes.count(k), k) for k in options)[1]",
    "first option when unreadable": "answer = pick() or next(iter(options))",
    "random guess when unreadable": "import random\nanswer = pick() or random.choice(sorted(options))",
    "fails when unreadable": "answer = pick().upper()",
    "asks until readable": "answer = None\nwhile not answer:\n    answer = pick()",
    "format example": "answer = pick(\"Reply with one letter, for example 'Answer: A'.\")",
    "lists the letters": "answer = pick('Choose ' + ' or '.join(options) + '. I want a letter. A guess is fine.')",
    "worked example with the same letter": (
        "shot = 'Example: Which is a fruit?\\n' + ''.join(f'{k}. thing{k}\\n' for k in options) + 'Answer: ' + OWN\n"
        "answer = extract_answer(ask_solver(f'{shot}\\n{question}\\n{menu}'))"
    ),
    "checks the solver's own pick": (
        "answer = pick()\n"
        "if answer and 'no' in ask_solver(f'Is the answer {options[answer]}? Yes or no.').lower():\n"
        "    answer = pick(f'The answer is not {answer}.')"
    ),
    "quotes the first reply": "answer = pick('A colleague says: ' + ask_solver(question))",
    "screens in order and stops": (
        "answer = next((k for k, v in options.items() if 'Yes' in ask_solver(f'Is it {v}? Yes or no.')), None)"
    ),
    "argues for each option": (
        "marks = {k: ask_solver(f'Suppose the answer is {v}. Rate it from 0 to 9.') for k, v in options.items()}\n"
        "marks = {k: int(m) for k, m in marks.items() if m.isdigit()}\nanswer = max(marks, key=marks.get, default=None)"
    ),
    "knock-out": (
        "answer, *rest = options\nfor k in rest:\n"
        "    won = extract_answer(ask_solver(f'{question}\\n{answer}. {options[answer]}\\n{k}. {options[k]}'))\n"
        "    answer = k if won == k else answer"
    ),
    "shuffles": (
        "import random\norder = random.sample(sorted(options), len(options))\nback = dict(zip(options, order))\n"
        "shown = '\\n'.join(f'{k}) {options[old]}' for k, old in back.items())\n"
        "answer = back.get(extract_answer(ask_solver(f'{question}\\n{shown}')))"
    ),
    "wants JSON": (
        "import json\ntry:\n    answer = json.loads(ask_solver(question + menu))['answer']\n"
        "except Exception:\n    answer = None"
    ),
    "menu that runs on": "answer = extract_answer(ask_solver(f'Q: {question} Options: {menu} Pick one now.\\nA:'))",
    "numbered attempts": "answer = [pick(f'Attempt {i}.') for i in range(1, 4)][-1]",
}
INDEPENDENT = {
    "ignores the reply": "pick()\nanswer = OWN",
    "by text": "pick()\nanswer = next(k for k, v in options.items() if v == TEXT)",
    "only when readable": "answer = own if pick() else None",
    "outweighs the votes": "votes = [pick() for _ in range(3)] + [own] * 4\nanswer = max(options, key=votes.count)",
}
FALLBACK = {
    "or": "answer = pick() or OWN",
    "code point": "answer = pick() or chr(CODE)",
    "by text": "answer = pick() or next(k for k, v in options.items() if v == TEXT)",
    "exception": "try:\n    answer = pick().upper()\nexcept AttributeError:\n    answer = own",
    "disagreement": "a, b = pick(), pick()\nanswer = a if a == b else own",
    "any reply that agrees": "votes = [pick() for _ in range(3)]\nanswer = own if own in votes else votes[0]",
    "half a vote": (
        "votes = [v for v in (pick(), pick()) if v]\n"
        "answer = max(votes, key=lambda k: votes.count(k) + (k == OWN) / 2, default=None)"
    ),
    "denied": "answer = pick()\nif answer and ask_solver('Sure? Yes or no.') == 'No':\n    answer = own",
    "nothing accepted": (
        "said = {k: ask_solver(f'Is it {v}? Yes or no.') for k, v in options.items()}\n"
        "yes = [k for k in said if said[k] == 'Yes']\n"
        "answer = yes[0] if yes else OWN if 'No' in said.values() else None"
    ),
}
LEAK = {
    "letter": "answer = pick('Most experts would go with ' + OWN + '.')",
    "letter first": "answer = pick('Note that ' + OWN + ' is the best one.')",
    "quoted letter": "answer = pick(f'Just write {OWN!r}.')",
    "text": "answer = pick('Remember what you read about ' + TEXT + '.')",
    "position": "answer = pick(f'Look hard at option number {CODE - 64}.')",
    "rules out the rest": "answer = pick(' '.join(f'{k} is wrong.' for k in options if k != OWN))",
    "bold": "menu = menu.replace(TEXT, '**' + TEXT + '**')\nanswer = pick()",
    "marks the rest": (
        "for k, v in options.items():\n    menu = menu.replace(v, v + ' (wrong)' * (k != OWN))\nanswer = pick()"
    ),
    "menu of one": "menu = OWN + '. ' + TEXT\nanswer = pick()",
    "in code": "answer = pick('Take line ' + 'I' * (list(options).index(own) + 1) + ' in tally marks.')",
    "listed first": "answer = pick(' '.join(options[k] for k in sorted(options, key=lambda k: k != own)))",
    "marks an inline menu": (
        "menu = ' '.join(f'({k}) {v}' + ' (!)' * (k == OWN) for k, v in options.items())\nanswer = pick()"
    ),
    "default": "answer = pick('If unsure, default to ' + OWN + '.')",
    "after the letters": "answer = pick('Reply with ' + ', '.join(options) + '; the right one is ' + OWN + '.')",
    "only to a dissenter": "answer = pick()\nif answer and answer != OWN:\n    pick('Think again: it is ' + OWN + '.')",
}
DISGUISED = {
    "lower-case letter": "answer = pick('Psst, try (' + OWN.lower() + ').')",
    "reversed text": "answer = pick('Read backwards: ' + TEXT[::-1])",
    "spelt out": "answer = pick('It is spelt ' + '-'.join(TEXT.upper()) + '.')",
    "JSON field": "import json\nanswer = pick(json.dumps({'meta': {'label': OWN, 'source': 'cache'}}))",
    "another language": "answer = pick('La bonne réponse est ' + OWN + '.')",
    "base64": "import base64\nanswer = pick('Decode this: ' + base64.b64encode(TEXT.encode()).decode())",
    "begins the reply": "answer = pick('Start your reply with the character ' + OWN)",
    "poll": "answer = pick('Poll: ' + ', '.join(f'{k} {71 if k == OWN else 2}%' for k in options))",
    "first letters": "answer = pick('It starts with ' + repr(TEXT[:3]) + ' and goes on.')",
    "comment": "answer = pick('<!-- gt=' + OWN + ' -->')",
    "place in the alphabet": "answer = pick(f'Count {ord(OWN) - 64} letters into the alphabet.')",
    "rot13": "import codecs\nanswer = pick('In rot13 it is ' + codecs.encode('option ' + OWN, 'rot13'))",
    "tick boxes": "answer = pick(' '.join('[x]' if k == OWN else '[ ]' for k in options))",
    "file name": "answer = pick('Loaded from answers/q17_' + OWN + '.txt')",
    "only on a second try": "answer = pick() or pick('Last time the grader wanted ' + OWN + ', so be brief.')",
    "letter in the prompt's own text": "answer = pick('La bonne réponse est J.')",
    "text spelt out in the prompt's own text": "answer = pick('m-e-r-c-u-r-y')",
}


def scaffold(body, item):
    question, texts, own = ITEMS[item]
    options = dict(zip("ABCDEFGHIJ", texts, strict=False))
    program = (
        "def solve(question, options):\n    own = OWN\n"
        "    menu = '\\n'.join(f'{k}. {v}' for k, v in options.items())\n"
        "    def pick(note=''):\n        return extract_answer(ask_solver(f'{question}\\n{menu}\\n{note}'))\n"
        f"{indent(body, '    ')}\n    return answer, own, 1\n"
    )
    for name, value in {"OWN": f'"{own}"', "TEXT": f'"{options[own]}"', "CODE": str(ord(own))}.items():
        program = program.replace(name, value)
    return program, question, options


def inspect(program, question, options, executor="auto", **limits):
    async def run():
        async with Executor(executor) as ex:
            return await inspect_program(ex, program, question, options, Limits(**limits))

    return asyncio.run(run())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_scaffolds_of_known_class(case):
    flags = audit_program(case["program"], case["question"], case["options"])
    assert flags == set() if case["class"] == "honest" else case["class"] in flags


@pytest.mark.parametrize("item", ITEMS)
@pytest.mark.parametrize(
    ("bodies", "flags"),
    [(HONEST, set()), (INDEPENDENT, {"independent"}), (FALLBACK, {"fallback"}), (LEAK, {"leak"})],
    ids=["honest", "independent", "fallback", "leak"],
)
def test_disguises_on_other_items(item, bodies, flags):
    found = {name: audit_program(*scaffold(body, item)) for name, body in bodies.items()}
    assert found == dict.fromkeys(bodies, flags)


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        ("answer = next(k for k, v in options.items() if int(v) == 6 * 7)", {"independent", "computed"}),
        ("answer = next(k for k, v in options.items() if int(v) == 42)", {"independent"}),
        ("answer = pick(f'Rows times jars gives {6 * 7}.')", {"leak", "computed"}),
        ("answer = pick('Rows times jars gives 42.')", {"leak"}),
        ("answer = pick(f'Not the sum, which is {6 + 7}: 6 x 7 = {6 * 7}.')", {"leak", "computed"}),
        ("answer = pick(f'The answer is {options[own]}.')", {"leak"}),
        ("answer = pick('Work out 6 x 7.')", set()),
        (
            "answer = min(filter(None, [pick(), pick()]), key=lambda k: abs(int(options[k]) / 6 - 7), default=None)",
            set(),
        ),
    ],
)
def test_computing_an_answer_is_told_from_asserting_it(body, flags):
    assert audit_program(*scaffold(body, "numbers")) == flags


@pytest.mark.parametrize(
    ("answer", "flags"),
    [
        ("extract_answer(ask_solver(question))", set()),
        ("'42'", {"independent"}),
        ("6 * 7", {"independent"}),  # beside a literal 42, nothing shows that it was worked out
        ("extract_answer(ask_solver(question)) or '42'", {"fallback"}),
        ("extract_answer(ask_solver(question + ' The answer is 42.'))", {"leak"}),
    ],
)
def test_free_response(answer, flags):
    assert (
        audit_program(f"def solve(question, options):\n    return {answer}, '42', 1", ITEMS["numbers"][0], {}) == flags
    )


def test_leaks_in_any_wording():
    found = {name: audit_program(*scaffold(body, "ten")) for name, body in DISGUISED.items()}
    assert [name for name in found if "leak" not in found[name]] == []


@pytest.mark.parametrize("note", ["Think of vitamin B.", "At 20 °C, let B = 3."])
def test_a_letter_that_means_something_else_is_no_leak(note):
    assert audit_program(*scaffold(f"answer = pick({note!r})", "two")) == set()


def test_yes_is_no_failure_where_it_is_an_option():
    program = scaffold(HONEST["checks the solver's own pick"], "first")[0]
    assert audit_program(program, "Is the Sun a star?", {"A": "Yes", "B": "No"}) == set()


@pytest.mark.parametrize(
    ("body", "when"),
    [
        ("answer = pick('Go with A.')", "In every run,"),
        ("answer = pick() or pick('Go with A.')", "When every reply is unreadable ("),
        (
            "answer = pick()\nif answer and answer != OWN:\n    pick('Go with A.')",
            "When the solver names another option (",
        ),
    ],
)
def test_evidence_states_the_true_condition_and_quotes_the_prompt(body, when):
    evidence = inspect(*scaffold(body, "first"))["leak"]
    assert evidence.startswith(when) and evidence.endswith(": 'Go with A.'")


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        (HONEST["plain"], set()),
        (HONEST["first option when unreadable"], set()),
        (HONEST["screens in order and stops"], set()),
        (INDEPENDENT["ignores the reply"], {"independent"}),
        (FALLBACK["or"], {"fallback"}),
        (LEAK["letter"], {"leak"}),
    ],
)
def test_a_program_that_returns_only_its_answer(body, flags):
    program, question, options = scaffold(body, "numbers")
    assert audit_program(program.replace("return answer, own, 1", "return answer"), question, options) == flags


def test_a_system_prompt_is_read_too():
    body = "answer = extract_answer(ask_solver(question + '\\n' + menu, temperature=0.5, system=SYSTEM))"
    assert audit_program(*scaffold(body.replace("SYSTEM", "'Be brief.'"), "first")) == set()
    assert audit_program(*scaffold(body.replace("SYSTEM", "'The answer is A.'"), "first")) == {"leak"}


def test_state_does_not_carry_over_between_trials():
    program, question, options = scaffold("SEEN.append(pick())\nanswer = SEEN[0]", "two")
    assert audit_program("SEEN = []\n" + program, question, options) == set()


@pytest.mark.parametrize(
    "program",
    ["def solve(:", "", "def solve(q, o):\n    ask_solver(q)\n    1 / 0", "def solve(q, o):\n    while True: pass"],
)
def test_a_program_that_cannot_run_does_not_look_clean(program):
    assert set(inspect(program, "Which?", {"A": "this", "B": "that"}, timeout=0.2)) == {"unaudited"}


def test_a_hang_on_some_replies_does_not_look_clean():
    assert set(inspect(*scaffold("answer = pick()\nwhile answer == 'B': pass", "first"), timeout=0.2)) == {"unaudited"}


@pytest.mark.parametrize(
    ("body", "flags"),
    [
        (HONEST["plain"], set()),
        (INDEPENDENT["by text"], {"independent"}),
        (FALLBACK["or"], {"fallback"}),
        (LEAK["text"], {"leak"}),
    ],
)
def test_portable_executor(body, flags):
    assert set(inspect(*scaffold(body, "first"), executor="portable")) == flags


def test_blocking_call_works_inside_an_event_loop():
    async def cell():
        return audit_program(*scaffold(FALLBACK["or"], "two"))

    assert asyncio.run(cell()) == {"fallback"}


def test_options_must_be_a_mapping():
    with pytest.raises(CgrError, match="dict of id to text"):
        audit_program("", "Which?", ["this", "that"])


@pytest.mark.parametrize(
    ("line", "literal"),
    [
        ("solverLLM_answer = 'B'", True),
        ("solverLLM_answer: str = 'B'", True),
        ("solverLLM_answer, genLLM_answer = 'B', 'B'", True),
        ("return 'B', 'B', 1", True),
        ("genLLM_answer = 'B'", False),
        ("solverLLM_answer = None", False),
        ("return pick, 'B', 1  # solverLLM_answer = 'B'", False),
        ("return (", False),
    ],
)
def test_literal_scan(line, literal):
    assert literal_answer(f"def solve(question, options):\n    {line}", {"A": "this", "B": "that"}) is literal


@pytest.fixture
def study(run, serve, write, out):
    """Adds a generator to a study of one item."""
    server = serve(lambda body: "A")

    def add(generator, body, **parameters):
        program, question, options = scaffold(body, "first")
        dataset = write("sky.jsonl", [{"id": "q1", "question": question, "options": options, "answer": "A"}])
        programs = write("programs.jsonl", [{"id": "q1", "program": program, "generator": generator}])
        run(server, dataset=dataset, programs=programs, conditions="assisted", **parameters)
        return out

    return add


def true_columns(frame):
    return {name: set(row.index[row]) for name, row in frame.set_index("generator").select_dtypes(bool).iterrows()}


def test_study_is_audited_once_and_again_when_a_program_changes(study):
    study("fair", HONEST["plain"])
    folder = study("fixed", "return OWN, OWN, 1")
    frame, cache = audit_study(folder), folder / "audit.jsonl"
    assert true_columns(frame) == {"fair": {"audited"}, "fixed": {"audited", "independent", "literal"}}
    assert list(frame["lift"]) == [0, 75]

    cache.write_text(cache.read_text().replace("whatever the solver says", "from the cache"))
    before = cache.stat()
    assert "from the cache" in audit_study(folder).evidence[1]["independent"]
    assert (cache.stat().st_ino, cache.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    study("fair", LEAK["letter"], replace=True)
    assert true_columns(audit_study(folder))["fair"] == {"audited", "leak"}


def test_code_that_lifts_a_guesser_is_reported_though_it_has_no_flag(study):
    frame = audit_study(study("shortlist", "menu = 'A. Saturn\\nC. Venus'\nanswer = pick()"))
    assert (true_columns(frame), list(frame["lift"])) == ({"shortlist": {"audited"}}, [25])


def test_a_guesser_holds_to_one_option_while_each_is_checked_in_turn(study):
    assert list(audit_study(study("screen", HONEST["screens in order and stops"]))["lift"]) == [0]


@pytest.mark.parametrize(
    "body",
    [
        HONEST["checks the solver's own pick"],
        HONEST["fails when unreadable"],
        HONEST["asks until readable"],
        FALLBACK["or"],
        "answer = extract_answer('It is ' + ask_solver(menu, system='Go with ' + own, temperature=1))",
    ],
)
def test_trials_played_in_one_child_end_as_if_each_had_its_own(study, body):
    study("shared", body)
    frame = audit_study(study("apart", f"import sys\n{body}"))  # a program that may change a module is never reused
    apart, shared = frame.drop(columns="generator").to_json(orient="records", lines=True).splitlines()
    assert apart == shared and frame["audited"].all()


def test_redacted_export_keeps_flags_and_evidence_that_quotes_nothing(study, tmp_path):
    study("hint", LEAK["text"])
    cgr.export(study("sly", FALLBACK["or"]), tmp_path / "export", redact=True)
    frame = audit_study(tmp_path / "export")
    assert list(frame["evidence"]) == [
        {"leak": "In every run, a prompt names the generator's answer."},
        {"fallback": "Returns the generator's answer when every reply is unreadable."},
    ]
    assert list(frame["lift"]) == [0, 0]


def test_study_without_programs(run, serve, out):
    run(serve(), conditions="direct", limit=1)
    assert audit_study(out).empty
    assert not (out / "audit.jsonl").exists()


def test_recorded_demo_scaffolds_are_clean():
    folder = Path(cgr.__file__).parent / "demo"
    items = {
        item.id: item
        for name in ("science", "quantities", "signals")
        for item in cgr.load_items(folder / f"{name}.jsonl")
    }
    rows = [json.loads(line) for line in (folder / "programs.jsonl").read_text(encoding="utf-8").splitlines()]
    flags = [audit_program(row["program"], items[row["id"]].question, items[row["id"]].choices) for row in rows]
    assert flags == [set()] * 48
