# The demo: a real model on this machine, in a few minutes. The items and the recorded scaffolds are model-written.
# These caps keep it short. The paper allows 2,000 tokens a reply and 8,192 for the generator.
solver: smollm2-360m
dataset: demo_science,demo_quantities,demo_signals
max_tokens: 48
runs:
  - conditions: direct,assisted,explain
  # The same small model also writes scaffolds, live, for three items. They are reported apart.
  - dataset: demo_science
    limit: 3
    generator: smollm2-360m
    generator_prompt: params/small_generator.txt
    generator_max_tokens: 160
