"""The protocol, the servers and the stored formats."""
