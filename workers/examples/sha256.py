#!/usr/bin/env python3
"""For `function = sha256.py:digest`. Run as a program, it is a filter for `protocol = lines`."""

import hashlib
import sys


def digest(path: str) -> str:
    """Replies as sha256sum would. A file that cannot be read fails its message, and no other."""
    with open(path, "rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path}"


if __name__ == "__main__":
    for line in sys.stdin:
        name = line.removesuffix("\n")
        try:
            print(digest(name))
        except OSError as error:
            # Every line needs a reply. Dying would be reported too, but costs a restart.
            print(f"error: {error.strerror}  {name}")
