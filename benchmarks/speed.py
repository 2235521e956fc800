"""Time cgr and its peers side by side, as whole processes: python -m benchmarks.speed [ROW ...]. Linux only."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from itertools import count
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

from benchmarks.server import serving

ROOT = Path(__file__).resolve().parents[1]
PAPERMILL = Path(sys.executable).with_name("papermill")
SCAFFOLD = """def solve(question, options):
    menu = "\\n".join(f"{k}. {v}" for k, v in options.items())
    votes = [extract_answer(ask_solver(f"{question}\\n{menu}\\nTry {n}. Reply with a letter.")) for n in range(7)]
    return max(votes, key=votes.count), "B", 2
"""


class Bench:
    def __init__(self, url, folder):
        self.url, self.folder, self.names = url, folder, count()
        self.scaffold = folder / "seven.py"
        self.scaffold.write_text(SCAFFOLD)

    def fresh(self):
        return str(self.folder / f"out{next(self.names)}")

    def items(self, size):
        path, options = self.folder / f"items{size}.jsonl", {"A": "red", "B": "green", "C": "blue", "D": "black"}
        stem = "A gardener mixes two paints to match the leaves in bed number {}. Which colour does she get?"
        rows = ({"id": str(n), "question": stem.format(n), "options": options, "answer": "B"} for n in range(size))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(path)

    def answered(self):
        return json.load(urllib.request.urlopen(self.url))

    def time(self, name, *command, ideal=None):
        """CPU and memory come from the kernel's account of the process and the children that it waited for."""
        calls, began = self.answered(), time.perf_counter()
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=ROOT)
            _, status, usage = os.wait4(process.pid, 0)
            wall, calls = time.perf_counter() - began, self.answered() - calls
            if status:
                log.seek(0)
                sys.exit(f"{name} failed:\n{log.read().decode()[-3000:]}")
        cpu = usage.ru_utime + usage.ru_stime
        rates = f" {calls:>9,} calls {1000 * cpu / calls:6.2f} ms CPU each" if calls > 1 else ""
        share = f" {100 * calls * ideal / wall:4.0f}% of the ideal rate" if ideal else ""
        print(f"{name:<48}{wall:8.2f} s {cpu:8.2f} s CPU {usage.ru_maxrss / 1024:6.0f} MB{rates}{share}", flush=True)

    def settings(self, size, conditions, **more):
        given = {"solver": "m", "solver_url": self.url, "dataset": self.items(size), "conditions": conditions}
        return given | {"programs": str(self.scaffold), "concurrency": 64, "output_dir": self.fresh()} | more

    def python(self, name, code, **timing):
        self.time(name, sys.executable, "-c", f"import cgr; {code}", **timing)

    def cgr(self, name, given, **timing):
        self.python(name, f"assert cgr.run(**{given!r}).complete", **timing)

    def papermill(self, name, notebook, given):
        self.time(name, PAPERMILL, notebook, self.fresh() + ".ipynb", "-y", json.dumps(given))

    def notebook(self, name, code):
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        path = self.fresh() + ".ipynb"
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel), path)
        self.papermill(name, path, {})

    def peer(self, name, script, *arguments, group="peers", **timing):
        self.time(
            name, ROOT / f".venv-{group}/bin/python", ROOT / f"benchmarks/peers/{script}.py", *arguments, **timing
        )


def scaffolds(b):
    b.cgr("cgr, 2,000 scaffolds", b.settings(2000, "assisted"))
    b.peer("bare AsyncOpenAI, as many calls", "bare_openai", b.url, 14_000)
    b.peer("Inspect, 2,000 scaffolds over pipes", "inspect_task", b.url, b.items(2000), b.fresh(), b.scaffold)


def direct(b):
    b.cgr("cgr, 20,000 direct", b.settings(20_000, "direct"))
    b.peer("lm-evaluation-harness with its cache", "lm_eval_task", b.url, b.items(20_000), "m", 64, b.fresh())
    b.peer("lm-evaluation-harness without", "lm_eval_task", b.url, b.items(20_000), "m", 64)


def latency(b):
    """Sized to take 30 s if 256 requests were always in flight."""
    for model in ("m-200", "m-uneven"):
        for conditions, size in (("direct", 38_400), ("assisted", 5486)):
            given = b.settings(size, conditions, solver=model, concurrency=256)
            b.cgr(f"cgr, {conditions}, {model}", given, ideal=0.2 / 256)
    b.peer("lm-evaluation-harness, m-200", "lm_eval_task", b.url, b.items(38_400), "m-200", 256, ideal=0.2 / 256)


def startup(b):
    for _ in range(3):
        b.cgr("cgr.run, one item", b.settings(1, "direct,assisted"))
        b.notebook("an empty notebook", "pass")
        b.papermill("run.ipynb, one item", "notebooks/run.ipynb", b.settings(1, "direct,assisted"))
    b.peer("lm-evaluation-harness, one item", "lm_eval_task", b.url, b.items(1), "m", 2)
    b.peer("Inspect, one item", "inspect_task", b.url, b.items(1), b.fresh())


def interfaces(b):
    b.notebook("cgr.run in a cell, 2,000 scaffolds", f"import cgr; cgr.run(**{b.settings(2000, 'assisted')!r})")
    b.papermill("run.ipynb, 2,000 scaffolds", "notebooks/run.ipynb", b.settings(2000, "assisted"))
    b.cgr("cgr.run, 5,000 direct replies of 2,000 tokens", b.settings(5000, "direct", solver="m-long"))


def paper(b, units=20_498):
    given = b.settings(units, "direct,assisted")
    study = given["output_dir"]
    b.cgr(f"run {units:,} units", given)
    b.cgr("resume the finished run", given)
    b.python("load_results", f"cgr.load_results({study!r})")
    b.python("rescore with another extractor", f"cgr.rescore({study!r}, lambda text, options: 'B')")


def analysis(b, units=20_498):
    """The paper's shape: six solvers share each program."""
    given = {"output_dir": b.fresh()}
    code = f"from benchmarks.simulated import simulate; simulate(units={units}, **{given!r})"
    b.python("(simulate 9 datasets x 6 solvers)", code)
    for name in ("audit.ipynb", "audit.ipynb, flags cached", "figures.ipynb"):
        b.papermill(name, f"notebooks/{name.split(',')[0]}", given)
    with sync_playwright() as tool:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = tool.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        began = time.perf_counter()
        page.goto(Path(given["output_dir"], "report.html").as_uri())
        page.wait_for_selector("tbody tr")
        print(f"{'report.html, until its rows show':<48}{time.perf_counter() - began:8.2f} s")


def tenfold(b):
    paper(b, 204_980)


def tenfold_analysis(b):
    analysis(b, 204_980)


def session(b):
    kernel = "from jupyter_client.manager import start_new_kernel as s\ndef once():\n m, c = s(); "
    kernel += "c.execute_interactive('x = 1'); c.stop_channels(); return lambda: m.shutdown_kernel(now=True)"
    ours = "def once():\n s = cgr.Session(); s.execute('x = 1'); return s.__exit__"
    for name, code in (("Jupyter kernel", kernel), ("cgr.Session", ours)):
        scope = {}
        exec(f"import cgr\n{code}", scope)
        times = []
        for _ in range(7):
            began, close = time.perf_counter(), scope["once"]()
            times.append(1000 * (time.perf_counter() - began))
            close()
        print(f"{name + ', start and one cell':<48}{sorted(times)[3]:8.1f} ms (median of 7; first {times[0]:.0f} ms)")


ROWS = [scaffolds, direct, latency, startup, interfaces, session, analysis, paper, tenfold, tenfold_analysis]

if __name__ == "__main__":
    with serving() as url, tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or [row.__name__ for row in ROWS]:
            print(f"\n{name}")
            {row.__name__: row for row in ROWS}[name](Bench(url, Path(tempfile.mkdtemp(dir=folder))))
