"""BanditSolver beside the other ways to solve a sequence of systems in Python."""
