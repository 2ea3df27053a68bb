"""Installing for OpenFOAM, and preparing, editing and running its cases."""
