import json
from pathlib import Path

import pytest
from server import Server, by_hash

import cgr

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data in ../shared, which is not part of the repository")
    return SHARED


@pytest.fixture
def serve():
    """Start scripted servers that stop with the test."""
    servers = []

    def start(script=by_hash):
        servers.append(Server(script))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def run(out):
    """`cgr.run` against a server, into `out`."""

    def call(server, solver="m", **parameters):
        return cgr.run(solver, **{"solver_url": server.url, "output_dir": out, **parameters})

    return call


@pytest.fixture
def write(tmp_path):
    """Write text, or rows as JSON lines, and return the path."""

    def file(name, content):
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_text(text, "utf-8")
        return str(tmp_path / name)

    return file


def questions(count, gold="B"):
    options = {"A": "red", "B": "green", "C": "blue", "D": "black"}
    return [
        {"id": f"q{n}", "question": f"Colour number {n}?", "options": options, "answer": gold} for n in range(count)
    ]
