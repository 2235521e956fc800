"""Nothing that was paid for is lost, and nothing is mixed."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from conftest import questions
from pandas.testing import assert_frame_equal
from server import by_hash, error
from test_servers import PASSING

import cgr

ALL = "direct,assisted,self_consistency,hints_only,null_random"


def start(prelude="", **parameters):
    """A script's background job ignores SIGINT, and so would its children."""
    prelude += "\nimport signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"import cgr, json, sys\n{prelude}\ncgr.run(**{{'solver': 'm'}} | json.loads(sys.argv[1]))"
    return subprocess.Popen([sys.executable, "-c", code, json.dumps(parameters, default=str)], stderr=subprocess.PIPE)


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.002)


def assert_all_gone(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(running, processes)), 20)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    from server import Server

    server, folder = Server(), tmp_path_factory.mktemp("clean")
    cgr.run("m", solver_url=server.url, conditions=ALL, output_dir=folder)
    server.close()
    return cgr.load_results(folder), len(server.requests)


def test_kills_and_faults_end_in_the_results_of_an_unbroken_run(serve, run, out, clean):
    chance, answered = random.Random(0), []

    def script(body):
        return chance.choice(PASSING) if chance.random() < 0.2 else answered.append(1) or by_hash(body)

    server, signals = serve(script), [signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL]
    for stop, point in zip(signals, sorted(chance.sample(range(5, 280), 4)), strict=True):
        process = start(solver_url=server.url, conditions=ALL, output_dir=out, concurrency=8)
        goal = max(point, len(answered) + 1)
        wait_for(lambda goal=goal: len(answered) >= goal)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        process.communicate()
        assert process.returncode
        assert_all_gone(children)
    assert run(server, conditions=ALL).complete
    assert_frame_equal(cgr.load_results(out), clean[0])
    assert len(answered) <= clean[1] + 8 * len(signals)
    assert run(server, conditions=ALL).calls == 0


def test_eight_shards_load_as_one_study(serve, run, out, clean):
    server = serve()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: run(server, conditions=ALL, shard=f"{n}/8"), range(1, 9)))
    assert_frame_equal(cgr.load_results(out), clean[0])
    assert len(server.requests) == clean[1] and run(server, conditions=ALL, shard="2/3").calls == 0


def test_a_sweep_on_dask_survives_a_killed_worker(serve, write, out, clean):
    from distributed import LocalCluster

    from cgr.runner.sweep import Sweep

    server = serve(lambda body: time.sleep(0.01) or by_hash(body))
    params = write("p.yaml", f"solvers: [m]\nsolver_url: {server.url}\nconditions: {ALL}\noutput_dir: {out}")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        victim = cluster.workers[0].pid
        killer = threading.Thread(target=lambda: (wait_for(lambda: len(server.requests) > 100), os.kill(victim, 9)))
        killer.start()
        Sweep.read(params, scheduler=cluster.scheduler_address).map_shards()
        killer.join()
    assert not psutil.pid_exists(victim)
    assert_frame_equal(cgr.load_results(out), clean[0])


def test_a_killed_fork_server_changes_no_result(serve, run, out, clean):
    before = set(psutil.Process().children(recursive=True))

    def script(body):
        if len(server.requests) in (60, 150):
            for child in set(psutil.Process().children()) - before:
                child.kill()
        return by_hash(body)

    server = serve(script)
    run(server, conditions=ALL)
    assert_frame_equal(cgr.load_results(out), clean[0])


def test_a_full_disk_says_what_to_do_and_loses_nothing(serve, run, out, clean):
    server = serve()
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
    process = start(full, solver_url=server.url, conditions=ALL, output_dir=out, concurrency=2)
    assert b"Free some disk space" in process.communicate()[1]
    kept = sum(path.read_bytes().count(b"\n") for path in out.glob("journal/*/*/*"))
    assert kept and run(server, conditions=ALL).calls == clean[1] - kept
    assert_frame_equal(cgr.load_results(out), clean[0])


@pytest.mark.filterwarnings("ignore:.*damaged record")
@pytest.mark.parametrize(
    ("folder", "damage", "calls"),
    [
        ("results", lambda data: data[:-20], 0),
        ("results", lambda data: data.replace(b'"answer":"B"', b'"answer":"C"', 1), 0),
        ("results", lambda data: b"\0" * 300 + data[300:], 0),
        ("programs", lambda data: data.replace(b"solve", b"salve", 1), 0),
        ("journal", lambda data: data.replace(b"answer is", b"answer iz", 1), 1),
    ],
)
def test_torn_and_damaged_records_are_made_good(serve, run, out, folder, damage, calls):
    server = serve()
    expected = run(server, limit=6).results()
    (file,) = out.glob(f"{folder}/*/*/*")
    file.write_bytes(damage(file.read_bytes()))
    if folder != "results":
        shutil.rmtree(out / "results")
    receipt = run(server, limit=6)
    assert receipt.calls == calls
    assert_frame_equal(receipt.results(), expected)


def test_an_early_failure_hides_no_finished_work(serve, run, write):
    given = {"dataset": write("d.jsonl", questions(10)), "conditions": "direct", "concurrency": 1}
    run(serve(lambda body: "B"), limit=8, **given)
    with pytest.raises(cgr.CgrError):
        run(serve(lambda body: error(401, "no")), **given)
    assert run(serve(lambda body: "B"), **given).calls == 2


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": 512},
        {"temperature": 0.5},
        {"seed": 1},
        {"system_prompt": "Be brief."},
        {"direct_prompt": "{question}{options}"},
    ],
)
def test_a_changed_setting_needs_a_new_label(serve, run, out, change):
    server, given = serve(lambda body: "B"), {"conditions": "direct", "limit": 2, "max_tokens": 64}
    run(server, **given)
    before = {path: path.read_bytes() for path in out.rglob("*.json*")}
    with pytest.raises(cgr.CgrError, match=f"{next(iter(change))} was .* new `label` or a new `output_dir`"):
        run(server, **given | change)
    assert before == {path: path.read_bytes() for path in out.rglob("*.json*")}
    assert run(server, label="other", **given | change).calls == 2


def test_changed_programs_or_model_are_refused_but_another_port_is_not(serve, run, write):
    program = 'def solve(question, options): return ask_solver("?"), "A", 1'
    given = {"dataset": write("d.jsonl", questions(2)), "programs": write("p.py", program), "label": "x"}
    run(serve(lambda body: "B"), **given)
    assert run(serve(), concurrency=3, **given).calls == 0
    with pytest.raises(cgr.CgrError, match="id was 'm' and is now 'n'"):
        run(serve(), "n", **given)
    write("p.py", program.replace('"A"', '"B"'))
    with pytest.raises(cgr.CgrError, match="The scaffold 'p'"):
        run(serve(), **given)


def test_the_same_run_twice_at_once_is_refused_and_another_solver_is_not(serve, run):
    release = threading.Event()
    held = serve(lambda body: release.wait() and "B")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, held, limit=1)
        wait_for(lambda: held.requests)
        try:
            with pytest.raises(cgr.CgrError, match="already running"):
                run(serve(), limit=1)
            with pytest.raises(cgr.CgrError, match="already running"):
                run(serve(), limit=1, shard="1/2")
            assert run(serve(), "other", limit=1).complete
        finally:
            release.set()
        assert first.result().complete


def test_a_newer_format_is_refused_by_name(serve, run, out):
    run(serve(), limit=1)
    manifest = out / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 3'))
    for call in (lambda: cgr.load_results(out), lambda: run(serve(), limit=1)):
        with pytest.raises(cgr.CgrError, match="format version 3"):
            call()
