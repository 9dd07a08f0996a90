"""HAProxy faces the network, so it is given nothing that it does not need."""

from pathlib import Path

from fronted import Site
from harness import descendants, needs_root


@needs_root
def test_haproxy_has_none_of_coppices_environment(tree):
    tree.env["DATABASE_PASSWORD"] = "swordfish"
    Site(tree).up()
    (haproxy,) = descendants(tree.pid("front@web"))
    assert b"swordfish" in Path(f"/proc/{tree.pid('web.1')}/environ").read_bytes()
    assert b"swordfish" not in Path(f"/proc/{haproxy}/environ").read_bytes()
