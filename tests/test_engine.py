"""The embedded engine and llama-server, with a real model."""

import asyncio
import json
import os
import shutil
import subprocess
import urllib.request
from contextlib import suppress

import psutil
import pytest
from test_resume import assert_all_gone, start, wait_for
from test_servers import chat, free_url, with_client

import cgr
from cgr.models import threads, wire
from cgr.models.client import Client
from cgr.models.serve import chat_template
from cgr.models.spec import Model
from cgr.models.weights import choose_gguf, fetch
from cgr.settings import Settings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def engines(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            if "cgr.models.serve" in child.cmdline():
                found.append(child)
    return found


def test_a_real_model_answers_and_a_dead_engine_is_started_again(out):
    said = []

    async def capital(unit):
        said.append((await unit.ask("What is the capital of France?")).text)
        engines()[0].kill()
        said.append((await unit.ask("What is the capital of Italy?")).text)

    assert cgr.run(MODEL, conditions=[capital], limit=1, max_tokens=12, output_dir=out).complete
    assert "Paris" in said[0] and "Rome" in said[1] and not engines()
    assert "Q8_0" in cgr.Study(out).manifest.solvers[MODEL].served[0]["model"]


def test_the_engine_is_given_all_the_time_that_a_reply_takes(out):
    assert cgr.run(MODEL, conditions="direct", limit=1, max_tokens=8, request_timeout=0.001, output_dir=out).complete


def test_a_model_runs_unrounded_and_gives_much_the_same_probabilities(out):
    given = {"conditions": "direct_logprob", "limit": 1, "output_dir": out}
    rows = [cgr.run(name, **given).results().iloc[0] for name in (MODEL, f"{MODEL}:F16")]
    assert cgr.Study(out).manifest.solvers[f"{MODEL}:F16"].served[0]["model"].endswith(".F16.gguf")
    assert rows[0].probabilities != rows[1].probabilities == pytest.approx(rows[0].probabilities, abs=0.1)


def test_a_gguf_file_runs_and_a_prompt_too_long_for_it_overflows(out):
    async def endless(unit):
        return await unit.ask("word " * 20_000)

    results = cgr.run(fetch(MODEL), conditions=["direct", endless], limit=1, max_tokens=8, output_dir=out).results()
    assert results["completion_tokens"].iloc[0] > 0 and results["outcome"].iloc[1] == "context_overflow"


def on_engine(model, work, **entry):
    async def main():
        async with Client(Model(id=str(model), **entry), Settings(), lambda served: None, lambda: None) as client:
            return await work(client)

    return asyncio.run(main())


def test_a_shared_beginning_is_read_once_and_reaches_every_reply(monkeypatch):
    shared = "Anna has a dog. Her dog is called Waffles. " + "It likes long walks in the park. " * 8
    prompts = [f"{shared}On day {day} she said: My dog is called" for day in range(4)]
    requests = [{"model": "m", "prompt": prompt, "temperature": 0, "max_tokens": 10} for prompt in prompts]
    tokens_read, read_reply = [], wire.read_reply

    def counting(data):
        tokens_read.append(json.loads(data)["timings"]["prompt_n"])
        return read_reply(data)

    monkeypatch.setattr(wire, "read_reply", counting)
    replies = on_engine(MODEL, lambda client: asyncio.gather(*map(client.complete, requests)))
    assert all(reply.text.startswith(" Waffles") for reply in replies)
    assert sum(tokens_read) < 1.5 * replies[0].prompt_tokens


@pytest.mark.parametrize("thinking", [False, True])
def test_a_chat_template_gets_a_fixed_date_and_thinks_only_if_the_entry_says_so(tmp_path, thinking):
    template = (
        "{% if strftime_now is defined %}{{ strftime_now('%d %B %Y') }}{% endif %}, {{ date_string }}, "
        "{% if enable_thinking is not defined or enable_thinking %}think{% else %}plain{% endif %}, "
        "{% for message in messages %}{{ message.content }}{% endfor %}"
    )
    weights = fetch(MODEL).read_bytes()
    own = chat_template(fetch(MODEL)).encode()
    (tmp_path / "dated.gguf").write_bytes(weights.replace(own, template.encode().ljust(len(own)), 1))

    async def prompt(client):
        connection = (await client._engine.server({"prompt": ""})).connection
        return (await connection.look_up(connection.url.removesuffix("v1") + "apply-template", chat()))["prompt"]

    wanted = f"01 January 2026, 01 Jan 2026, {'think' if thinking else 'plain'}, Which?"
    assert on_engine(tmp_path / "dated.gguf", prompt, thinking=thinking).strip() == wanted


REPOSITORY = [
    "config.json",
    "BF16/m-BF16-00001-of-00002.gguf",
    "BF16/m-BF16-00002-of-00002.gguf",
    "MTP/mtp-m-Q8_0.gguf",
    "dflash-m-Q8_0.gguf",
    "eagle3-m-F16.gguf",
    "imatrix.gguf",
    "m-IQ4_K_M.gguf",
    "m-Q6_K_L.gguf",
    "mmproj-F16.gguf",
    "model-F16.gguf",
    "model-Q4_K_M.gguf",
    "model-Q6_K.gguf",
    "model-Q8_0.gguf",
]


@pytest.mark.parametrize(
    ("wanted", "file"),
    [
        (None, "model-Q8_0.gguf"),
        ("f16", "model-F16.gguf"),
        ("BF16", "BF16/m-BF16-00001-of-00002.gguf"),
        ("Q4_K_M", "model-Q4_K_M.gguf"),
        ("Q6_K", "model-Q6_K.gguf"),
        ("dflash-m-Q8_0.gguf", "dflash-m-Q8_0.gguf"),
    ],
)
def test_the_model_is_picked_from_among_a_repositorys_files(wanted, file):
    assert choose_gguf(REPOSITORY, wanted) == file


def test_a_repository_without_the_usual_quantisations_is_not_guessed_at():
    with pytest.raises(cgr.CgrError, match="name one.*m-BF16.gguf, m-Q5_K_M.gguf"):
        choose_gguf(["m-BF16.gguf", "m-Q5_K_M.gguf", "mtp-m-Q8_0.gguf"], None)


def test_a_gguf_repository_with_a_config_is_downloaded_once_and_then_needs_no_hub(tmp_path, monkeypatch):
    def download(repo, allow_patterns):
        (tmp_path / allow_patterns).touch()
        return str(tmp_path)

    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda repo: REPOSITORY)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert fetch("owner/m-GGUF") == tmp_path / "model-Q8_0.gguf"
    monkeypatch.setattr("huggingface_hub.list_repo_files", None)
    assert fetch("owner/m-GGUF").samefile(tmp_path / "model-Q8_0.gguf")


@pytest.mark.parametrize(
    ("variables", "under_dask", "others", "count"),
    [
        ({}, False, 0, 8),
        ({"OMP_NUM_THREADS": "1"}, False, 0, 1),
        ({"OMP_NUM_THREADS": "1"}, True, 0, 8),
        ({"OMP_NUM_THREADS": "1"}, True, 3, 2),
        ({"OMP_NUM_THREADS": "1", "CGR_THREADS": "3"}, True, 0, 3),
    ],
)
def test_dasks_one_thread_does_not_bind_the_engine(monkeypatch, variables, under_dask, others, count):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 8)
    monkeypatch.setattr(threads, "_cores_of", lambda pid: set(range(16)))
    monkeypatch.setattr(threads, "_other_engines_on", lambda cores: others)
    assert threads.thread_count(under_dask) == count


def test_the_engine_dies_with_a_killed_run(out):
    process = start(solver=MODEL, output_dir=out, max_tokens=4)
    wait_for(lambda: any(path.stat().st_size for path in out.glob("journal/*/*/*")))
    children = psutil.Process(process.pid).children(recursive=True)
    assert engines(process.pid)
    process.kill()
    process.communicate()
    assert_all_gone(children)


@pytest.mark.parametrize(
    ("model", "cause"), [("openai-community/gpt2", "not Llama.*GGUF"), ("broken.gguf", "could not load")]
)
def test_a_model_that_it_cannot_run_gets_advice(out, write, model, cause):
    with pytest.raises(cgr.CgrError, match=cause):
        cgr.run(write(model, "not a model") if model.endswith(".gguf") else model, limit=1, output_dir=out)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama-server on the path")
def test_a_separately_started_llama_server(out):
    url = free_url()
    command = ["llama-server", "-m", fetch(MODEL), "--port", url.split(":")[2][:-3], "-c", "1024", "-t", "1"]

    def listening():
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/models").status == 200

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(listening)
            assert with_client(url, lambda client: client.served_file()) == fetch(MODEL).name
            assert cgr.run(MODEL, solver_url=url, limit=2, max_tokens=8, output_dir=out).complete
        finally:
            server.kill()
    assert (cgr.load_records(out)["generator_outcome"] == "answered").sum() == 2
