"""audit.ipynb on studies that real runs wrote. Where a kernel does not matter, its cells run in this process."""

import ast
import re

import nbclient
import nbformat
import pandas as pd
import papermill
import pytest
from conftest import ROOT, questions
from server import by_hash, error, prompt_of

import cgr
from cgr.study.folder import slug

AUDIT = ROOT / "notebooks" / "audit.ipynb"
HONEST = "def solve(question, options):\n    return extract_answer(ask_solver(question + ' $^$')), 'B', 2\n"
FIXED = "def solve(question, options):\n    return 'B', 'B', 1\n"
ANSWER_ONLY = "def solve(question, options):\n    return 'B'\n"
AWKWARD = r"=$\frac$<script>"


@pytest.fixture
def audit(capsys):
    """Run every cell, and return all that they print and display."""

    def execute(folder, **parameters):
        capsys.readouterr()
        namespace = {}
        for cell in nbformat.read(AUDIT, 4).cells:
            if cell.cell_type == "code":
                *statements, last = ast.parse(cell.source).body
                exec(compile(ast.Module(statements, []), "cell", "exec"), namespace)
                exec(compile(ast.Interactive([last]), "cell", "single"), namespace)
                if "parameters" in cell.metadata.get("tags", []):
                    namespace |= {"output_dir": str(folder), **parameters}
        shown = capsys.readouterr().out
        but_the_next_command = shown.replace(f"-p output_dir {folder}", "")
        assert not re.search(r"\bnan\b|<NA>", shown, re.I) and str(folder) not in but_the_next_command
        return shown

    return execute


def table(folder, generator, name):
    return pd.read_csv(folder / "tables" / slug(generator) / f"{name}.csv")


@pytest.fixture
def scaffolded(run, serve, write):
    """Six items whose gold is B, a solver that always says A, and programs of which half ignore it."""
    programs = [{"id": f"q{n}", "program": FIXED if n % 2 else HONEST, "generator": "big"} for n in range(6)]
    rows = [row | {"question": row["question"] + " Secret $^$ 中"} for row in questions(6)]
    rows = [row | {"subject": "art" if n < 2 else "law", "ward": f"w{n % 2}"} for n, row in enumerate(rows)]
    given = {"dataset": write("quiz.jsonl", rows), "programs": write("programs.jsonl", programs), "max_tokens": 48}
    server = serve(lambda body: "A")
    return lambda **more: run(server, AWKWARD, **given | more)


def test_a_study_gets_its_findings_and_the_right_tables(scaffolded, audit, out):
    scaffolded(conditions="direct,assisted,self_consistency,explain")
    shown = audit(out)
    assert shown.startswith(cgr.checks.findings(out)) and shown.startswith("Study: study. Generator: big (recorded).")
    assert "from 0.0% when the solver is asked directly to 50.0%" in shown and "48 tokens" in shown

    assert table(out, "big", "pairs")[["solver", "n", "gain"]].values.tolist() == [[f"'{AWKWARD}", 6, 50]]
    assert table(out, "big", "flag-counts")[["programs", "independent", "literal"]].values.tolist() == [[6, 3, 3]]
    bias = table(out, "big", "position-bias").set_index("condition").loc["direct"]
    assert bias[["letter", "chosen", "is_gold"]].tolist() == ["A", 100, 0]
    assert table(out, "big", "coverage")["with_tokens"].iloc[-1] == 0  # recorded programs have no known cost
    assert table(out, "big", "parts-by-solver-and-dataset")["gain"].sum() == pytest.approx(50)
    assert "explain" not in table(out, "big", "ladder")["condition"].tolist()
    assert table(out, "big", "token-matched")[["gain", "matched"]].values.tolist() == [[50, True]] * 2
    assert table(out, "big", "accuracy-by-subject").query("condition == 'assisted'")["n"].tolist() == [2, 4]
    assert table(out, "big", "accuracy-by-ward").query("condition == 'assisted'")["accuracy"].tolist() == [0, 100]


def test_a_redacted_export_has_the_same_findings_and_quotes_nothing(scaffolded, audit, out, tmp_path):
    scaffolded()
    export = cgr.export(out, tmp_path / "export" / "study", redact=True)
    assert cgr.checks.findings(export) == cgr.checks.findings(out)
    assert "Secret" not in audit(export)


def test_free_response_gets_paired_differences_and_accuracy_by_level(run, serve, write, audit, out):
    rows = [
        {"problem": f"What is {n} + 1?", "solution": rf"\boxed{{{n + 1}}}", "level": f"Level {n % 2}", "type": "Sums"}
        for n in range(4)
    ]
    server, dataset = serve(lambda body: r"The answer is \boxed{2}."), write("sums.jsonl", rows)
    run(server, dataset=dataset, conditions="cot,interleaved,predicted")
    shown = audit(out)
    assert "25.0 [4.6, 69.9]" in shown and "`interleaved` minus `predicted` +0.0" in shown
    assert len(table(out, "none", "controls")) == 3 and not (out / "tables" / slug("none") / "headline.csv").exists()
    assert table(out, "none", "accuracy-by-level").query("condition == 'cot'")["accuracy"].tolist() == [0, 50]


def test_an_incomplete_study_of_direct_alone_says_both(run, serve, write, audit, out):
    server = serve(lambda body: error(500, "down") if "number 0" in prompt_of(body) else by_hash(body))
    with pytest.warns(UserWarning, match="Incomplete"):
        run(server, dataset=write("quiz.jsonl", questions(4)), conditions="direct", retries=0)
    shown = audit(out)
    assert "The study is incomplete: 1 unit" in shown and "no gain to report" in shown
    with pytest.raises(cgr.CgrError, match="generator"):
        audit(out, generator="nobody")


def test_an_empty_study_says_so(audit, out):
    out.mkdir()
    (out / "manifest.json").write_bytes(cgr.Study(out, new=True).manifest.encode())
    assert "no results yet" in audit(out)


def test_each_generator_is_covered_when_none_is_named(scaffolded, write, out, tmp_path):
    scaffolded()
    scaffolded(programs=write("mine.py", ANSWER_ONLY))
    done = papermill.execute_notebook(AUDIT, tmp_path / "a.ipynb", {"output_dir": str(out)}, cwd=tmp_path)
    said = str([cell.get("outputs") for cell in done.cells])
    assert "Generator: big (recorded)" in said and "Scaffold: mine" in said
    assert [table(out, name, "headline")["gain"][0] for name in ("big", "mine")] == [50, 100]
    assert "generator" not in table(out, "mine", "pairs")


def test_editing_output_dir_and_running_only_the_findings_cell_shows_the_new_study(scaffolded, out, tmp_path):
    scaffolded()
    scaffolded(output_dir=tmp_path / "second", limit=2)
    code = [cell.source for cell in nbformat.read(AUDIT, 4).cells if cell.cell_type == "code"]
    parameters, imports, findings = code[:3]
    first, second = (parameters.replace("outputs/reference", str(folder)) for folder in (out, tmp_path / "second"))
    typed = ["df = 1", first, imports, findings, second, findings]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in typed])
    nbclient.NotebookClient(notebook, kernel_name="python3").execute()
    assert "Study: study." in str(notebook.cells[3].outputs) and "Study: second." in str(notebook.cells[5].outputs)
