"""Copying, meshing, decomposing and running a case."""
