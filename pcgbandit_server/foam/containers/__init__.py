"""Runs cases in Docker, on a host that needs no OpenFOAM."""
