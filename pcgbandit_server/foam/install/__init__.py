"""Finding or providing an OpenFOAM, and building the plugin for it."""
