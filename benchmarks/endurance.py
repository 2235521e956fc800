"""10,000 items, a server that fails a fifth of all requests, and 20 kills: are the results a clean run's?

Run it as python -m benchmarks.endurance [ITEMS].
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from pandas.testing import assert_frame_equal

import cgr

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from conftest import questions
from server import Server, by_hash
from test_resume import start, wait_for
from test_servers import PASSING

SCAFFOLD = """def solve(question, options):
    first, second = (extract_answer(ask_solver(f"{question} {n}")) for n in (1, 2))
    return first if first == second else extract_answer(ask_solver(f"{question} {first} or {second}?")), "B", 1
"""
size, chance, answered = int(sys.argv[1]) if sys.argv[1:] else 10_000, random.Random(0), []

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in questions(size)))
    (folder / "scaffold.py").write_text(SCAFFOLD)
    given = {"dataset": folder / "items.jsonl", "programs": folder / "scaffold.py", "concurrency": 128}
    calls = cgr.run("m", solver_url=Server().url, output_dir=folder / "clean", **given).calls

    faulty = Server(
        lambda body: chance.choice(PASSING) if chance.random() < 0.2 else answered.append(1) or by_hash(body)
    )
    given |= {"solver_url": faulty.url, "output_dir": folder / "broken"}
    for point in sorted(chance.sample(range(calls), 20)):
        process, goal = start(**given), max(point, len(answered) + 1)
        wait_for(lambda goal=goal: len(answered) >= goal, 600)
        process.kill()
        process.communicate()
    print(cgr.run("m", **given))
    assert_frame_equal(cgr.load_results(folder / "broken"), cgr.load_results(folder / "clean"))
    print(
        f"Identical. A clean run made {calls:,} calls. Here {len(faulty.requests) - len(answered):,} requests failed,"
    )
    print(f"and {len(answered) - calls:,} replies were lost in flight to the 20 kills.")
