# Does running the code help a small chat model? It needs no server. Real weights of MathCoder are in mathcoder.yaml.
datasets:
  - demo_word_problems
  - {dataset: gsm8k, limit: 50}
solvers: [smollm2-360m]
conditions: [cot, interleaved, predicted]
shots: 1
cot_tokens: 192
