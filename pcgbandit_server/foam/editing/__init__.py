"""Read and edit OpenFOAM dictionaries without running them or disturbing their text."""

from pcgbandit_server.foam.editing.editor import set_entries
from pcgbandit_server.foam.editing.library import add_library
from pcgbandit_server.foam.editing.resolve import read_dictionary
from pcgbandit_server.foam.editing.restore import disable
from pcgbandit_server.foam.editing.switch import enable

__all__ = ["add_library", "disable", "enable", "read_dictionary", "set_entries"]
