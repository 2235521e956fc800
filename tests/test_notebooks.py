"""The notebooks as papermill runs them."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import papermill
import psutil
import pytest
from conftest import ROOT, questions
from server import by_hash
from test_resume import wait_for

import cgr
from cgr.cli import init
from cgr.notebook import parameters
from cgr.settings import Settings

BIN = Path(sys.executable).parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture
def project(tmp_path):
    init(tmp_path)
    return tmp_path


def command(folder, notebook, **parameters):
    words = [BIN / "papermill", notebook, "out.ipynb", *(str(w) for pair in parameters.items() for w in ("-p", *pair))]
    environment = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.Popen(words, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    said = process.communicate()[1]
    return process.returncode, said


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_fit_for_any_machine(path):
    text = path.read_text()
    notebook = json.loads(text)
    assert notebook["metadata"]["kernelspec"]["name"] == "python3" and notebook["cells"][0]["cell_type"] == "markdown"
    (cell,) = [cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", [])]
    assert list(papermill.inspect_notebook(path)) == re.findall(r"^(\w+)", "".join(cell["source"]), re.M)
    assert str(ROOT) not in text and "iopub" not in text


def test_the_run_notebook_has_the_parameters_and_defaults_of_run():
    declared = papermill.inspect_notebook(ROOT / "notebooks/run.ipynb")
    defaults = {name: eval(parameter["default"]) for name, parameter in declared.items()}
    assert defaults == {name: getattr(Settings(), name) for name in Settings.__struct_fields__}


def test_papermill_runs_the_same_study_from_either_folder(project, serve, write):
    server = serve(lambda body: "B")
    write("mine.jsonl", questions(3))
    given = {
        "solver": "2.10",
        "solver_url": server.url,
        "dataset": "mine.jsonl",
        "conditions": "direct,cot",
        "dry_run": "false",
    }
    code, said = finish(command(project, "notebooks/run.ipynb", **given))
    assert code == 0 and "6/6" in said and "100.0" in said, said
    code, said = finish(command(project / "notebooks", "run.ipynb", **given))
    assert code == 0 and "0 calls" in said, said
    assert set(cgr.load_results(project / "outputs/study")["solver"]) == {"2.10"} and len(server.requests) == 6


def test_a_misspelt_parameter_fails_before_any_request(project, serve):
    server = serve()
    code, said = finish(command(project, "notebooks/run.ipynb", solver="m", solver_url=server.url, limt=5))
    assert code and "Did you mean 'limit'" in said and not server.requests


def test_a_kernel_interrupt_stops_the_run_and_it_goes_on(project, serve, run):
    server = serve(lambda body: time.sleep(0.05) or by_hash(body))
    process = command(project, "notebooks/run.ipynb", solver="m", solver_url=server.url, concurrency=2)
    wait_for(lambda: len(server.requests) > 10)
    psutil.Process(process.pid).children()[0].send_signal(signal.SIGINT)
    finish(process)
    paid, server.script = len(server.requests), by_hash
    whole = run(server).calls
    assert paid < whole and run(server, output_dir=project / "outputs/study").calls <= whole - paid + 2


def test_a_dry_run_of_a_study_shows_what_is_to_come_and_writes_nothing(project, write):
    write("p.yaml", "solvers: [gemma-4-e2b, granite-8b-code]\ngenerators: [strong-generator]\ndatasets: [demo]")
    code, said = finish(command(project, "notebooks/study.ipynb", params="p.yaml", dry_run="true"))
    assert code == 0 and re.search(r"strong-generator +48 +48 ", said) and not list((project / "outputs").iterdir()), (
        said
    )


def test_init_never_writes_over_a_file(project):
    mine = project / "params/models.yaml"
    mine.write_text("mine: {}")
    (project / "notebooks/run.ipynb").unlink()
    subprocess.run([BIN / "cgr", "init", project], check=True, capture_output=True)
    assert mine.read_text() == "mine: {}" and len(list(project.glob("notebooks/*.ipynb"))) == len(NOTEBOOKS)


def test_parameters_may_be_any_value_and_outlast_scratch_cells():
    cells = [
        "",
        "solver = None\ndataset = Path('x')\nlimit = 1",
        "given = parameters(globals())",
        "solver = 'n'",
        "x = 1",
    ]
    values = {"solver": "n", "dataset": Path("x"), "limit": 1}
    assert parameters({"In": cells, "x": 1, "given": {}, **values}) == values
