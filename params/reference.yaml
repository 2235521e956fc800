# The study behind outputs/reference, which is its redacted export. docs/reference.md says how it was served.
# The public items and their recorded scaffolds lie in ../shared/programs and are not part of this repository.
output_dir: outputs/reference-full
max_tokens: 96
cot_tokens: 256
# Asked to go step by step, these models run past the cap before they answer.
cot_prompt: "Question: {question}\n{options}\n\nThink it through in one short paragraph, and end by naming the correct option."
runs:
  - solvers:
      - solver: smollm2-360m
        conditions: direct,direct_logprob,assisted,explain,null_random,null_matcher,cot,self_consistency,params/cot_then_letter.py:cot_then_letter
      - solver: smollm2-1.7b
        conditions: direct,direct_logprob,assisted,explain,null_random,null_matcher,cot,params/cot_then_letter.py:cot_then_letter
      - &smollm3
        solver: smollm3-3b
        conditions: direct,direct_logprob,assisted,explain,null_random,null_matcher,cot
        max_tokens: 256
        cot_tokens: 512
        # The default prompt gets an essay from this model, which is no direct answer.
        direct_prompt: "The following is a multiple choice question.\n\nQuestion: {question}\n{options}\n\nReply with the letter of one option and nothing else."
    datasets:
      - dataset: demo_science,demo_quantities,demo_signals
      - dataset: ../shared/programs/items_openbookqa.jsonl
        programs: ../shared/programs/openbookqa.jsonl
      - dataset: ../shared/programs/items_failuresensoriq.jsonl
        programs: ../shared/programs/failuresensoriq.jsonl
      - dataset: ../shared/programs/items_mmlu_pro.jsonl
        programs: ../shared/programs/mmlu_pro.jsonl
  # SmolLM3 writes scaffolds itself, from the default prompt, for six items of each demo set.
  - generator: smollm3-3b
    generator_max_tokens: 1536
    dataset: demo_science,demo_quantities,demo_signals
    limit: 6
    solvers:
      - {solver: smollm2-360m, conditions: "direct,assisted"}
      - {<<: *smollm3, conditions: "direct,assisted"}
