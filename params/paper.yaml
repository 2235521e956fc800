# The study of the Code-Guided Reasoning paper. Set the servers in models.yaml, then see what it would cost:
#   papermill notebooks/study.ipynb out.ipynb -p params params/paper.yaml -p dry_run true
# The paper's item counts are not known, so every set runs whole; `limit` takes a seeded sample of each.
datasets:
  - aime2025_mc
  - medqa
  - physicsqa
  - mmlu_pro
  - supergpqa
  - time_mqa # gated: see docs/datasets.md
  - correctbench
  - openbookqa
  - failuresensoriq
  # - hle # the paper's pilot: gated, and reported apart
solvers: [gemma-4-e2b, nemotron-3-nano-4b, granite-4h-small, granite-8b-code, llama-3.2-11b]
generators: [strong-generator]
# To learn why, add: cot, self_consistency, hints_only, plan, generic, generator_direct, null_random, null_matcher
conditions: [direct, assisted]
temperature: 0
max_tokens: 2000
generator_max_tokens: 8192
max_calls: 10
concurrency: 64
