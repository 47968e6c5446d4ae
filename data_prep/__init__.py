"""The public data sets: where each lives, its quirks, and whom to credit. `make` uses this; it is not installed."""
