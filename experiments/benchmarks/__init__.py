"""What `make benchmark` measures. Each part is a function that takes a `Bench` and yields rows."""
