"""How real servers differ and fail, played by a scripted one."""

import json
import socket
import threading
import time
import traceback

import pytest
from conftest import questions
from server import HANG_UP, Raw, completion, error, prompt_of

import cgr

SWALLOWS = """def solve(question, options):
    try:
        return extract_answer(ask_solver(question)), "B", 1
    except BaseException:
        return "B", "B", 1
"""
KEY = "fake-key-otter"


@pytest.fixture
def ask(run, write):
    return lambda server, count=1, **given: run(
        server, **{"dataset": write("d.jsonl", questions(count)), "conditions": "direct", **given}
    )


def once(first):
    replies = iter([first])
    return lambda body: (reply(body) if callable(reply) else reply) if (reply := next(replies, None)) else "B"


def everything_in(folder):
    return "".join(path.read_text() for path in folder.rglob("*") if path.is_file())


def free_url():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}/v1"


def too_long(prompt):
    return f"maximum context length is 50 tokens. You requested ({prompt} in the messages, 2000 in the completion)."


PASSING = [
    HANG_UP,
    error(429, "slow down", {"Retry-After": "0"}, code="rate_limit_exceeded"),
    error(500, "oops"),
    error(408, "timeout"),
    error(500, "CUDA out of memory; try a smaller context length"),
    error(503, "Loading model", type="unavailable_error"),
    error(500, "Context size has been exceeded."),
    Raw(502, b"<html>Bad gateway</html>"),
    Raw(200, b'{"choices": [{"mess'),
    Raw(200, {"error": {"code": 429, "message": "busy"}}),
    Raw(200, {"choices": []}),
    Raw(200, {"choices": [{"message": {"content": None}}]}),
    Raw(
        200,
        {"choices": [{"message": {"content": "A"}, "finish_reason": "error", "error": {"code": 502, "message": "x"}}]},
    ),
]


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_and_never_graded(serve, ask, fault):
    server = serve(once(fault))
    row = ask(server).results().iloc[0]
    assert (row.answer, row.calls, len(server.requests)) == ("B", 1, 2)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (error(401, "Incorrect API key"), "key"),
        (error(404, "The model `m` does not exist", code="model_not_found"), "does not know this model"),
        (error(400, "m is not a valid model ID"), "does not know this model"),
        (Raw(404, b"Not Found"), "/v1"),
        (Raw(200, {"error": "Unexpected endpoint or method."}), "/v1"),
        (error(429, "no", type="insufficient_quota", code="new_code"), "billing"),
        (error(402, "pay"), "billing"),
        (error(429, "Request too large for m", code="rate_limit_exceeded"), "allowance"),
        (error(429, "daily cap", {"Retry-After": "86400"}), "daily cap"),
    ],
)
def test_a_lasting_fault_stops_the_run_at_once(serve, ask, fault, cause):
    server = serve(lambda body: fault)
    with pytest.raises(cgr.CgrError, match=cause):
        ask(server, 30, concurrency=1)
    assert len(server.requests) <= 2


def test_a_server_that_is_not_there_is_named_and_binds_nothing(serve, ask):
    with pytest.raises(cgr.CgrError, match="Cannot connect"):
        ask(serve(), solver_url=free_url(), max_tokens=5, retries=1)
    assert ask(serve(), max_tokens=6).complete


def test_retry_after_is_obeyed(serve, ask):
    ready = time.monotonic() + 0.8
    server = serve(lambda body: "B" if time.monotonic() > ready else error(429, "wait", {"Retry-After": "1"}))
    assert ask(server).complete and len(server.requests) <= 2


def test_concurrency_falls_under_429(serve, ask):
    slots = threading.Semaphore(3)

    def script(body):
        if not slots.acquire(blocking=False):
            return error(429, "busy")
        time.sleep(0.02)
        slots.release()
        return "B"

    server = serve(script)
    assert ask(server, 120, concurrency=24).complete and len(server.requests) < 240


def test_failed_items_make_an_incomplete_run_that_no_scaffold_can_hide(serve, ask, write, out):
    server = serve(lambda body: "B" if prompt_of(body)[-2] in "012" else error(400, "The answer is B"))
    given = {"conditions": "assisted", "programs": write("p.py", SWALLOWS)}
    with pytest.warns(UserWarning, match="ncomplete"):
        receipt = ask(server, 10, **given)
        assert cgr.load_records(out)["assisted_outcome"].value_counts().to_dict() == {"api_error": 7, "answered": 3}
    assert receipt.failed and receipt.unfinished == 7
    assert ask(serve(lambda body: "B"), 10, **given).calls == 7


def test_a_server_that_only_fails_does_not_use_up_the_whole_dataset(serve, ask):
    server = serve(lambda body: error(500, "broken"))
    with pytest.raises(cgr.CgrError, match="in a row"):
        ask(server, 500, retries=0)
    assert len(server.requests) < 100


def test_refused_fields_are_switched_once_and_recorded(serve, ask, out):
    def script(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", param="max_tokens")
        return error(400, "Unsupported value: 'temperature'", param="temperature") if "temperature" in body else "B"

    server = serve(script)
    with pytest.warns(UserWarning, match="not greedy"):
        ask(server, 5, concurrency=1)
    assert len(server.requests) <= 12 and server.requests[-1]["max_completion_tokens"] == 2000
    assert cgr.Study(out).manifest["solvers"]["m"]["served"][0]["refused"] == ["max_tokens", "temperature"]


@pytest.mark.parametrize(
    "fault",
    [
        error(400, too_long(60)),
        error(400, "request exceeds the available context size", type="exceed_context_size_error"),
        error(400, "the prompt is longer than the context length"),
        Raw(400, {"object": "error", "message": "maximum context length is 50 tokens"}),
        Raw(200, {"error": "Trying to keep the first 60 tokens when context length is 50"}),
    ],
)  # fmt: skip
def test_a_prompt_that_can_never_fit_is_an_outcome_and_the_run_finishes(serve, ask, fault):
    server = serve(lambda body: fault)
    assert ask(server).results()["outcome"].tolist() == ["context_overflow"]
    assert ask(server).complete and len(server.requests) == 1


def test_a_prompt_that_fits_gets_the_room_that_is_left(serve, ask):
    server = serve(lambda body: "B" if body["max_tokens"] <= 26 else error(400, too_long(24)))
    assert ask(server).results()["correct"].all() and server.requests[-1]["max_tokens"] == 26


def test_a_prompt_cut_in_silence_is_not_graded(serve, ask, write):
    server = serve(lambda body: completion(body, "B", usage={"prompt_tokens": 2048, "completion_tokens": 1}))
    long = write("long.jsonl", [questions(1)[0] | {"question": "word " * 5000}])
    with pytest.warns(UserWarning, match="cuts long prompts"):
        assert ask(server, dataset=long).results()["outcome"].tolist() == ["context_overflow"]


def test_half_a_surrogate_pair_does_not_lose_the_reply(serve, ask):
    assert ask(serve(lambda body: "The answer is B. \ud83d")).results()["correct"].all()


def test_missing_usage_is_unknown_and_an_empty_error_is_none(serve, ask):
    row = ask(serve(lambda body: completion(body, "B", usage=None, error={"message": "", "code": None}))).results()
    assert row["correct"].all() and row["prompt_tokens"].isna().all() and row["completion_tokens"].isna().all()


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("llama3.2:1b-fp16", "llama3.2:1b-q4_K_M", False),
        ("llama3.2", "llama3.2:latest", True),
        ("llama3.2:1b", "llama3.2:3b", False),
        ("org/SmolLM2-360M-Instruct", "/home/me/model.gguf", True),
        ("org/SmolLM2-360M-Instruct", "SmolLM2-360M-Instruct-Q8_0.gguf", True),
        ("org/SmolLM2-360M-Instruct", "SmolLM2-135M-Instruct-Q8_0.gguf", False),
        ("qwen3-4b", "gemma-3-4b", False),
        ("qwen3-4b", "gemma-3-4b-Q4_K_M.gguf", False),
    ],
)
def test_another_model_than_the_one_asked_for_is_refused(serve, ask, out, asked, answered, same):
    server = serve(lambda body: completion(body, "B", model=answered))
    if same:
        assert ask(server, solver=asked).complete and "/home/me" not in everything_in(out)
    else:
        with pytest.raises(cgr.CgrError, match="answered"):
            ask(server, solver=asked)
        assert not list(out.glob("results/*/*/*"))


def test_a_resumed_run_refuses_another_file_behind_the_same_name(serve, ask):
    ask(serve(lambda body: completion(body, "B", model="one.gguf")))
    with pytest.raises(cgr.CgrError, match="one.gguf.*two.gguf"):
        ask(serve(lambda body: completion(body, "B", model="two.gguf")), limit=None, conditions="cot")


def test_requests_go_to_the_least_busy_url_and_skip_a_dead_one(serve, ask):
    quick, slow = serve(lambda body: "B"), serve(lambda body: time.sleep(0.3) or "B")
    assert ask(quick, 100, solver_url=[free_url(), slow.url, quick.url], concurrency=4).complete
    assert 0 < len(slow.requests) < len(quick.requests) and len(slow.requests + quick.requests) == 100


def test_openais_variables_go_to_no_other_server(serve, ask, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}\nX-Other: {KEY}")
    server = serve()
    ask(server)
    assert KEY not in str(server.headers)
    with pytest.raises(cgr.CgrError, match="goes only to"):
        ask(server, solver_key_env="OPENAI_API_KEY")


@pytest.mark.filterwarnings("ignore:Incomplete")
@pytest.mark.parametrize("way", ["variable", "login", "query"])
def test_a_credential_reaches_its_server_and_is_written_nowhere(serve, ask, out, monkeypatch, way):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve(lambda body: "B" if "number 0" in prompt_of(body) else error(400, f"bad request by {KEY}"))
    given = {
        "variable": {"solver_key_env": "MY_KEY"},
        "login": {"solver_url": server.url.replace("//", f"//me:{KEY}@")},
        "query": {"solver_url": f"{server.url}?key={KEY}"},
    }[way]
    receipt = ask(server, 2, **given)
    assert (
        KEY in str([server.headers, server.paths])
        or server.headers[0]["authorization"] == "Basic bWU6ZmFrZS1rZXktb3R0ZXI="
    )
    assert server.paths[0].startswith("/v1/chat/completions")
    with pytest.raises(cgr.CgrError) as caught:
        server.script = lambda body: error(401, f"Incorrect key {KEY}")
        ask(server, 2, **given)
    assert KEY not in everything_in(out) + repr(receipt) + "".join(traceback.format_exception(caught.value))


def test_an_entry_gives_a_model_its_id_sampling_extras_and_prices(serve, ask, write):
    server = serve(lambda body: completion(body, "B", usage={"prompt_tokens": 100, "completion_tokens": 10}))
    entry = {"id": "x", "url": server.url, "top_p": 0.5, "input_price": 2, "output_price": 10}
    entry["extra"] = {"chat_template_kwargs": {"enable_thinking": False}}
    receipt = ask(server, solver="2.10", solver_url=None, models=write("m.yaml", f"2.10: {json.dumps(entry)}"))
    sent = server.requests[0]
    assert (sent["model"], sent["top_p"]) == ("x", 0.5) and sent["chat_template_kwargs"]["enable_thinking"] is False
    assert receipt.results()[["solver", "cost"]].values.tolist() == [["2.10", pytest.approx(0.0003)]]
