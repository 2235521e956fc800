"""transformers in bfloat16, one request at a time, on the requests in a study's journal: MODEL STUDY."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

name, study = sys.argv[1:]
tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
for path in Path(study).glob("journal/*/*/*.jsonl"):
    for line in path.read_text().splitlines():
        request = json.loads(line)["request"]
        inputs = tokenizer.apply_chat_template(request["messages"], add_generation_prompt=True, return_tensors="pt")
        with torch.inference_mode():
            model.generate(**inputs, max_new_tokens=request["max_tokens"], do_sample=False)
