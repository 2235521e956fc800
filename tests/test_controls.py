"""The controls, and a researcher's own conditions."""

import re
from itertools import cycle

import pytest
from conftest import questions
from server import prompt_of

import cgr

HINTED = """def solve(question, options):
    menu = "\\n".join(f"{k}. {v}" for k, v in options.items())
    said = ask_solver("Name the colour of grass. Reply with one word.")
    replies = [ask_solver(f"{question}\\n{menu}\\nYou said: {said}\\nIt is green. Letter only.") for _ in range(2)]
    return extract_answer(replies[0]), "B", 1
"""


@pytest.fixture
def control(serve, run, write, out):
    def start(condition, script, items=None, **parameters):
        server = serve(script)
        given = {} if "generator" in parameters else {"programs": write("p.py", HINTED)}
        run(server, dataset=write("d.jsonl", items or questions(1)), conditions=condition, **given | parameters)
        results = cgr.load_results(out)
        return server, results[results["condition"] == getattr(condition, "__name__", condition)]

    return start


def test_self_consistency_takes_as_many_samples_as_the_scaffold_made_calls(control):
    server, rows = control("self_consistency", lambda body: "Pass.")
    samples = [request for request in server.requests if request["temperature"] == 0.7]
    assert len(samples) == len({sample["seed"] for sample in samples}) == 3
    assert rows[["calls", "outcome"]].values.tolist() == [[3, "no_answer"]]


def test_a_scaffold_with_no_calls_is_matched_by_one_sample(control, write):
    silent = write("silent.py", 'def solve(question, options): return "B", "B", 1')
    assert control("self_consistency", lambda body: "B", programs=silent)[1]["calls"].tolist() == [1]


def test_fixed_samples_stay_distinct_and_give_accuracy_against_k(control):
    replies, item = iter(["4", "4", "9", "9.0", "9"]), {"id": "x", "question": "How many?", "answer": "9"}
    _, rows = control("self_consistency", lambda body: f"The answer is {next(replies)}.", [item], samples=5)
    by_k = rows["by_k"].iloc[0]
    assert [by_k[k][0] for k in (0, 1, 2, 4)] == [False, False, False, True] and by_k[4][1] == 5 * by_k[0][1]
    server, again = control("self_consistency", lambda body: "1", [item], samples=5)
    assert not server.requests and again["by_k"].tolist() == [by_k]


def test_ties_favour_neither_the_first_sample_nor_the_first_letter(control):
    turns = {}
    _, rows = control(
        "self_consistency", lambda b: next(turns.setdefault(prompt_of(b), cycle("AB"))), questions(200), samples=2
    )
    assert 80 <= rows["correct"].sum() <= 120


def test_shuffled_answers_are_mapped_back(control):
    server, rows = control(
        "direct_shuffled", lambda body: re.search(r"(\w)\. green", prompt_of(body))[1], questions(20)
    )
    assert rows["correct"].all()
    assert len({re.search(r"(\w)\. green", prompt_of(request))[1] for request in server.requests}) == 4


@pytest.mark.parametrize("last", ["None of the above", "Both A and B", "A and C only"])
def test_an_option_about_the_others_keeps_its_place(control, last):
    items = [item | {"options": item["options"] | {"D": last}} for item in questions(8)]
    server, _ = control("direct_shuffled", lambda body: "A", items)
    assert all(f"D. {last}" in prompt_of(request) for request in server.requests)


def test_hints_only_is_one_call_with_the_scaffolds_words_and_not_the_solvers(control):
    server, rows = control("hints_only", lambda body: "Well, I would have to say that the answer is B.")
    prompt = prompt_of(server.requests[-1])
    assert rows["calls"].tolist() == [1] and prompt.count("It is green.") == prompt.count("Colour number 0?") == 1
    assert prompt.count("A. red") == 1 and "I would have to say" not in prompt and "one word" not in prompt


def test_null_solvers_cost_nothing_and_the_matcher_finds_a_leak(control, write):
    leaky = write("leaky.py", HINTED.replace("{said}", ""))
    server, matcher = control("null_matcher", lambda body: "A", questions(60), programs=leaky)
    assert not server.requests and matcher["correct"].all() and not matcher["calls"].any()
    server, chance = control("null_random", lambda body: "A", questions(60), programs=leaky)
    assert not server.requests and set(chance["answer"]) == set("ABCD") and chance["correct"].mean() < 0.45


@pytest.mark.parametrize("entry", ["{k}. {v}", "**{k}** - {v}", "[{k}] {v}.", "Option {k} = {v}", "{v} ({k})"])
def test_null_solvers_keep_to_a_shortlist_in_any_style_of_menu(control, write, entry):
    program = f"""def solve(question, options):
    menu = "\\n".join(f"{entry}" for k, v in zip("XY", [options["D"], options["B"]]))
    reply = ask_solver(f"{{question}}\\n{{menu}}\\nThink of green things.")
    return {{"X": "D", "Y": "B"}}[reply[0]]
"""
    given = {"items": questions(20), "programs": write("short.py", program)}
    assert set(control("null_random", lambda body: "A", **given)[1]["answer"]) == {"B", "D"}
    assert set(control("null_matcher", lambda body: "A", **given)[1]["answer"]) == {"B"}


def test_a_plan_is_followed_within_the_call_budget(control, serve):
    generator = serve(lambda body: "Plan:\n" + "".join(f"{n}. Consider part {n}.\n" for n in range(1, 9)))
    server, rows = control("plan", lambda body: "B", generator="g", generator_url=generator.url, max_calls=4)
    assert rows[["calls", "generator_calls", "correct"]].values.tolist() == [[4, 1, True]]
    assert "Consider part 3." in prompt_of(server.requests[-1]) and "part 4" not in str(server.requests)


def test_the_generator_answers_alone_once_for_all_solvers(control, serve):
    generator = serve(lambda body: "The answer is B.")
    for label in ("one", "two"):
        server, rows = control(
            "generator_direct", lambda b: "A", generator="g", generator_url=generator.url, label=label
        )
    assert rows["correct"].tolist() == [True, True] and len(generator.requests) == 1 and not server.requests


@pytest.mark.parametrize("executor", ["native", "portable"])
def test_the_generic_scaffold_needs_no_generator(control, executor):
    _, rows = control("generic", lambda body: "B", executor=executor)
    assert rows[["generator", "calls", "correct"]].values.tolist() == [["none", 3, True]]


def test_own_condition_sees_no_gold_and_can_use_other_results(control):
    async def contrary(unit):
        assert not unit.item.correct and unit.item.answer is None
        return "B" if (await unit.result("direct")).answer == "A" else None

    assert control(contrary, lambda body: "A")[1]["correct"].tolist() == [True]


def test_conditions_that_wait_for_each_other_are_refused(serve, run):
    async def hen(unit):
        return await unit.result("egg")

    async def egg(unit):
        return await unit.result("hen")

    with pytest.raises(cgr.CgrError, match="wait for each other"):
        run(serve(), limit=1, conditions=[hen, egg])
