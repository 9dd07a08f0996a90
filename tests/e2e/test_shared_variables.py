"""Loading works out shared variables once, and must still see each worker's own values."""

import pytest

MANY = "".join(f"V{i}={i}\n" for i in range(20))


@pytest.mark.parametrize(
    "shared, own, complaints",
    [
        ("P=8001\n", "", 0),
        ("P=8001\n", "env = P=x", 1),
        ("P=x\n", "env = P=8001", 1),
        ("Q=8001\nP=$Q\nQ=x\n", "", 0),
        ("P=${COPPICE_NAME:-8001}\n", "", 2),
        ("Q=${COPPICE_NAME:-8001}\nP=$Q\n", "", 2),
        ("P=$COPPICE_NAME\nP=8001\n", "", 0),
        ("Q=8001\nP=${Q:-$COPPICE_NAME}\nQ=x\n", "", 0),
        ("P=${LOGNAME:-8001}\n", "user = root", 1),
        ("LOGNAME=8001\n", "user = root\nhealth = tcp:$LOGNAME\n", 0),
    ],
)
@pytest.mark.parametrize("place", ["root", "worker"])
def test_each_worker_is_checked_with_its_own_values(tree, shared, own, complaints, place):
    tree.write("vars", MANY + "P=8001\n" + shared)
    root, each = ("env_file = vars\n", "") if place == "root" else ("", "env_file = vars\n")
    worker = f"command = true\nready = tcp:$P\n{each}"
    tree.write(tree.config, f"[supervisor]\n{root}[worker:a]\n{worker}[worker:b]\n{worker}{own}")
    errors = tree.run("coppice", "check", code=2 if complaints else 0).stderr
    assert errors.count("is not a port") == complaints


def test_the_limit_on_an_environment_counts_every_layer(tree):
    for name in "ab":
        tree.write(name, "".join(f"{name}{i}={'x' * 60000}\n" for i in range(20)))
    tree.write(tree.config, "[supervisor]\nenv_file = a\n[worker:w]\ncommand = true\nenv_file = b")
    assert "past the limit of 2 MB" in tree.run("coppice", "check", code=2).stderr
