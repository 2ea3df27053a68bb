"""Lets more MPI ranks than cores run at a useful speed.

conda-forge's MPICH spins while it waits, so ranks that share a core would each waste their whole
time slice. A preloaded library makes a rank give way whenever it finds no message.
"""

import os
import subprocess

from pcgbandit_server.foam.install.home import locked
from pcgbandit_server.foam.install.installation import Installation

SOURCE = """
#include <dlfcn.h>
#include <sched.h>
extern "C" unsigned ucp_worker_progress(void* worker) {
    static auto real = (unsigned (*)(void*))dlsym(RTLD_NEXT, "ucp_worker_progress");
    const unsigned events = real(worker);
    if (!events) sched_yield();
    return events;
}
"""


def preload(foam: Installation) -> dict[str, str]:
    """The variable to add to a command's environment."""
    library = foam.folder / "libyield.so"
    if not library.exists():
        with locked(library):
            staged = library.with_suffix(".new")
            command = [foam.toolchain.compiler, "-xc++", "-shared", "-fPIC", "-nostdlib", "-O2"]
            command += ["-fno-threadsafe-statics", "-", "-ldl", "-lc", "-o", str(staged)]
            subprocess.run(command, input=SOURCE, text=True, check=True)
            staged.replace(library)
    return {"LD_PRELOAD": ":".join(filter(None, [str(library), os.environ.get("LD_PRELOAD")]))}


class _Yielding(Installation):
    @property
    def environment(self) -> dict[str, str]:
        return super().environment | preload(self)


def yielding(foam: Installation) -> Installation:
    """The same installation, whose ranks yield."""
    return _Yielding(foam.openfoam, foam.toolchain, foam.folder)
