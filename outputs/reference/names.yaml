smollm2-360m: SmolLM2-360M
smollm2-1.7b: SmolLM2-1.7B
large-model: a large model
demo_science: Demo science
demo_quantities: Demo quantities
demo_signals: Demo signals
items_openbookqa: OpenBookQA
items_failuresensoriq: FailureSensorIQ
items_mmlu_pro: MMLU-Pro
smollm3-3b: SmolLM3-3B
cot_then_letter: Reasoning, then letter
