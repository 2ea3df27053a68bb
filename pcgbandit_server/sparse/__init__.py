"""The learner for SciPy systems: BanditSolver, Learning to Relax and FCG-NO."""
