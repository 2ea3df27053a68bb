"""Bandit algorithms behind one interface, `base.Bandit`. Pure Python, no I/O."""
