"""The solver on many ranks and on two hosts: see docs/scaling.md."""
