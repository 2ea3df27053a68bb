"""Races PCGBandit against the stock solvers, BoomerAMG and other builds, on bundled cases."""
