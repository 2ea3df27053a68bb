"""What is kept on disk: solve records, runs, state, and the one atomic write."""
