#!/usr/bin/env python3
"""A routee for `protocol = lines`: reads a file's name, and replies as sha256sum would."""

import hashlib
import sys

for line in sys.stdin:
    path = line.removesuffix("\n")
    try:
        with open(path, "rb") as file:
            print(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path}")
    except OSError as error:
        # Every line needs a reply. Dying would be reported too, but costs a restart.
        print(f"error: {error.strerror}  {path}")
