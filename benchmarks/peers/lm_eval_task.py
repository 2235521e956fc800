"""lm-evaluation-harness on the benchmark's items: URL ITEMS MODEL CONCURRENCY [CACHE]."""

import json
import sys
from pathlib import Path

import datasets
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

url, items, model, concurrency, *cache = sys.argv[1:]
rows = [json.loads(line) for line in Path(items).read_text().splitlines()]
task = {
    "task": "bench",
    "custom_dataset": lambda **_: datasets.DatasetDict(test=datasets.Dataset.from_list(rows)),
    "test_split": "test",
    "output_type": "generate_until",
    "doc_to_text": lambda row: f"{row['question']}\n{row['options']}",
    "doc_to_target": "answer",
    "generation_kwargs": {"until": ["Question:"], "do_sample": False},
    "filter_list": [
        {"name": "letter", "filter": [{"function": "regex", "regex_pattern": "is ([A-D])"}, {"function": "take_first"}]}
    ],
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}
results = simple_evaluate(
    model="local-chat-completions",
    model_args={"model": model, "base_url": f"{url}/chat/completions", "num_concurrent": int(concurrency)},
    tasks=[task],
    task_manager=TaskManager(include_defaults=False),
    apply_chat_template=True,
    use_cache=cache[0] if cache else None,
    bootstrap_iters=0,
)
assert results["results"]["bench"]["exact_match,letter"] == 1
