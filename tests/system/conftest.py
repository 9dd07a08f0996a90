"""All tests share one machine, in which the package is installed."""

import os
import tarfile
from pathlib import Path

import pytest
from machine import Machine


@pytest.fixture(scope="session")
def booted(tmp_path_factory):
    directory = tmp_path_factory.mktemp("machine")
    with tarfile.open(directory / "parcel", "w") as parcel:
        parcel.add(os.environ["COPPICE_PACKAGE"], "coppice.deb")
    machine = Machine(Path(os.environ["COPPICE_IMAGE"]), directory / "parcel", directory)
    try:
        machine.await_boot()
        machine.run("tar -C /root -xf /dev/nvme0n2 && dpkg --install /root/coppice.deb")
        assert machine.attempt("systemctl is-active coppice")[1] == "inactive"
        yield machine
    finally:
        machine.close()


@pytest.fixture
def machine(booted):
    yield booted
    booted.run("""
        systemctl stop coppice
        rm -rf /var/lib/coppice
        if [ -d /run/systemd/system/coppice.service.d ]; then
            rm -r /run/systemd/system/coppice.service.d
            systemctl daemon-reload
        fi
    """)
