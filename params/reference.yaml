# The study behind outputs/reference, which is its redacted export. It takes about three hours of CPU.
# The public items and their recorded scaffolds lie in ../shared/programs and are not part of this repository.
output_dir: outputs/reference-full
max_tokens: 48
cot_tokens: 160
# Asked to go step by step, these models run past the cap before they answer.
cot_prompt: "Question: {question}\n{options}\n\nThink it through in one short paragraph, and end by naming the correct option."
runs:
  - datasets:
      - dataset: demo_science,demo_quantities,demo_signals
      - dataset: ../shared/programs/items_openbookqa.jsonl
        programs: ../shared/programs/openbookqa.jsonl
      - dataset: ../shared/programs/items_failuresensoriq.jsonl
        programs: ../shared/programs/failuresensoriq.jsonl
      - dataset: ../shared/programs/items_mmlu_pro.jsonl
        programs: ../shared/programs/mmlu_pro.jsonl
    conditions: direct,assisted,cot,self_consistency,direct_shuffled,hints_only,generic,null_random,null_matcher
    solvers:
      - smollm2-135m
      - smollm2-360m
      - solver: smollm2-1.7b
        conditions: direct,assisted,null_random,null_matcher
  - dataset: demo_science,demo_quantities,demo_signals
    conditions: direct,assisted,plan,generator_direct,null_random,null_matcher
    solvers: [smollm2-135m, smollm2-360m]
    generator: smollm2-360m
    generator_prompt: params/small_generator.txt
    generator_max_tokens: 160
