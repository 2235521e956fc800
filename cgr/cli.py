"""`cgr init DIR`: a folder of notebooks and params to work in."""

import argparse
import json
import re
from pathlib import Path


def init(target: Path) -> list[str]:
    """Write what is missing, and say what became of each file."""
    package = Path(__file__).parent
    home = package / "starter" if (package / "starter").is_dir() else package.parent  # a wheel, or the checkout
    done = []
    for source in sorted([*home.glob("notebooks/*.ipynb"), *home.glob("params/*.*")]):
        path = target / source.relative_to(home)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = source.read_text("utf-8")
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(_blank(text) if source.suffix == ".ipynb" else text)
            done.append(f"wrote {path}")
        except FileExistsError:
            done.append(f"kept  {path}")
    (target / "outputs").mkdir(exist_ok=True)
    return done


def _blank(text: str) -> str:
    """A notebook without outputs, reading the demo's study, since the reference study is not part of the package."""
    notebook = json.loads(re.sub(r'(output_dir = \\"outputs/)reference', r"\1demo", text))
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell |= {"outputs": [], "execution_count": None}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(prog="cgr", description="Code-Guided Reasoning studies, run from notebooks.")
    command = parser.add_subparsers(dest="command", required=True).add_parser("init", help="write notebooks and params")
    command.add_argument("dir", type=Path, help="the folder to work in; files that are there are kept")
    target = parser.parse_args().dir
    try:
        print("\n".join(init(target)))
    except OSError as error:
        parser.exit(1, f"cgr: cannot write {error.filename}: {error.strerror}\n")
    print(f"Next, in {target}: papermill notebooks/study.ipynb out.ipynb -p params params/demo.yaml")
