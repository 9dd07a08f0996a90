"""What `pip install` runs. It needs no other package, so it works with no network."""

from __future__ import annotations

import base64
import hashlib
import zipfile
from pathlib import Path

HERE = Path(__file__).parent
VERSION = "0.2.0"
METADATA = f"""Metadata-Version: 2.1
Name: coppice
Version: {VERSION}
Summary: Send messages to the pools of a Coppice tree
License: MIT
Requires-Python: >=3.8
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: coppice\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def record(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    info = f"coppice-{VERSION}.dist-info"
    files = {
        # Only a package can be marked as typed.
        "coppice/__init__.py": (HERE / "coppice.py").read_bytes(),
        "coppice/py.typed": b"",
        f"{info}/METADATA": METADATA.encode(),
        f"{info}/WHEEL": WHEEL.encode(),
    }
    records = "".join(record(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    name = f"coppice-{VERSION}-py3-none-any.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, data in {**files, f"{info}/RECORD": records.encode()}.items():
            wheel.writestr(path, data)
    return name
