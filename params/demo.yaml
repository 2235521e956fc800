# The demo: real models on this machine, in a few minutes. The items and the recorded scaffolds are model-written.
# These caps keep it short. The paper allows 2,000 tokens a reply and 8,192 for the generator.
max_tokens: 48
cot_tokens: 160
# Asked to go step by step, these models run past the cap before they answer.
cot_prompt: "Question: {question}\n{options}\n\nThink it through in one short paragraph, and end by naming the correct option."
datasets:
  - demo_science,demo_quantities,demo_signals
runs:
  - solver: smollm2-135m
    conditions: direct,assisted,cot,self_consistency,hints_only,null_random,null_matcher
  - solver: smollm2-360m
    conditions: direct,assisted,null_random,null_matcher
  # A small model also writes scaffolds, live, for two items of each set. It is reported apart.
  - solvers: [smollm2-135m, smollm2-360m]
    limit: 2
    generator: smollm2-360m
    generator_prompt: params/small_generator.txt
    generator_max_tokens: 160
