# MathCoder's evaluation on its five test sets: greedy, zero-shot, 512 tokens a block, at most 32 blocks.
# Set the server in models.yaml. Any chat model can take the solver's place; it then writes fenced Python.
datasets: [gsm8k, math, svamp, mathematics, simuleq]
solvers: [mathcoder-cl-7b]
conditions: [interleaved, predicted]
temperature: 0
shots: 0
concurrency: 64
