"""The environment of a tree under test, which owes next to nothing to the machine's."""

import os
from collections.abc import Iterable
from pathlib import Path

# Where programs and their libraries are. Any other variable, such as PYTHONUNBUFFERED, could hide
# a fault that a user would meet.
INHERITED = ("PATH", "LD_LIBRARY_PATH")


def clean_environment(home: Path, runtime: Path, programs: Iterable[Path]) -> dict[str, str]:
    """All state goes under `home`, and sockets in `runtime`. `programs` come first in PATH."""
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return inherited | {
        "PATH": ":".join([*map(str, programs), inherited.get("PATH", os.defpath)]),
        "LANG": "C.UTF-8",
        "HOME": str(home),
        "XDG_STATE_HOME": str(home / ".local/state"),
        "COPPICE_STATE_DIR": str(home / "state"),
        "COPPICE_RUNTIME_DIR": str(runtime),
        "COPPICE_SOCKET": str(runtime / "control.sock"),
    }
