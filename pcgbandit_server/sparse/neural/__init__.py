"""FCG-NO (Rudikov et al., 2024): a neural operator as the preconditioner of flexible CG."""
