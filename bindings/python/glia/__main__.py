"""The `glia` command, which is a native program in the package's folder."""

import ctypes
import os
import signal
import sys
from pathlib import Path

from glia import _native

_PREFIX = Path(_native.__file__).parent
_FOLDERS = {"--prefix": _PREFIX, "--cmake-dir": _PREFIX / "lib/cmake/glia"}


def _unbind() -> None:
    """Takes back the other processors, if OpenMP bound this thread to one when it was loaded."""
    openmp = ctypes.CDLL(_native.__file__)
    processors: set[int] = set()
    for place in range(openmp.omp_get_num_places()):
        ids = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
        openmp.omp_get_place_proc_ids(place, ids)
        processors.update(ids)
    if processors:
        os.sched_setaffinity(0, processors)


def main() -> None:
    """Prints the folder that a build asks for, or else becomes the command."""
    arguments = sys.argv[1:]
    if len(arguments) == 1 and arguments[0] in _FOLDERS:
        print(_FOLDERS[arguments[0]])
        return
    # The command would inherit these from Python.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    _unbind()
    command = str(_PREFIX / "bin/glia")
    os.execv(command, [command, *arguments])


if __name__ == "__main__":
    main()
