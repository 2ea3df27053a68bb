"""PCGBandit: a linear solver that learns its preconditioner as it runs."""
