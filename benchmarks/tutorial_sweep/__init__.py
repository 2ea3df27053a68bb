"""Runs the installed tutorials to their end, and compares PCGBandit with two stock solvers."""
