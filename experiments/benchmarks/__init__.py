"""One module for each thing that `make benchmark` measures. Each has `measure(bench)`, which yields rows."""
