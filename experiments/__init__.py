"""The studies and benchmarks. Each is a script that `make` runs; `results/` holds their current tables."""
