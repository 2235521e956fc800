"""Inspect AI on the benchmark's items: URL ITEMS LOGS [SCAFFOLD]. A scaffold runs unconfined, over pipes."""

import asyncio
import json
import os
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, solver

CHILD = """import json
def ask_solver(prompt):
    print(json.dumps({"ask": prompt}), flush=True)
    return json.loads(input())
def extract_answer(text):
    return text[-2]
%s
print(json.dumps({"answer": solve(*json.loads(input()))[0]}), flush=True)
"""


@solver
def scaffold(source):
    async def solve(state, generate):
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        child = await asyncio.create_subprocess_exec(sys.executable, "-I", "-S", "-c", CHILD % source, **pipes)
        child.stdin.write(json.dumps([state.metadata["question"], state.metadata["options"]]).encode() + b"\n")
        while "ask" in (message := json.loads(await child.stdout.readline())):
            child.stdin.write(json.dumps((await get_model().generate(message["ask"])).completion).encode() + b"\n")
        await child.wait()
        state.output.completion = message["answer"]
        return state

    return solve


url, items, logs, *program = sys.argv[1:]
rows = [json.loads(line) for line in Path(items).read_text().splitlines()]
samples = [Sample(f"{row['question']}\n{row['options']}", target=row["answer"], metadata=row) for row in rows]
os.environ |= {"BENCH_BASE_URL": url, "BENCH_API_KEY": "none"}
task = Task(samples, solver=scaffold(Path(program[0]).read_text()) if program else generate(), scorer=includes())
tuned = {"max_connections": 64, "max_samples": 64, "log_realtime": False, "score_display": False, "log_buffer": 1000}
(log,) = eval(task, model="openai-api/bench/m", display="none", log_dir=logs, **tuned)
assert log.status == "success", log.error
