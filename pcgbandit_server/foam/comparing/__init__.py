"""Sets a run with PCGBandit beside runs with stock solvers."""
