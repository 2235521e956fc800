# The smallest study: it shows that everything is installed, and nothing about the model.
datasets: [demo]
solvers: [smollm2-135m]
limit: 4
max_tokens: 16
