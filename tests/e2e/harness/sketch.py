"""A short way to write a tree of dummies, for tests about its shape."""


def sketch(**sections):
    """Each argument is a section, whose keys are separated by "; ".

    `root` is [supervisor]. A section with a strategy is a group. Any other is a worker, which
    unless it says otherwise runs a plain dummy and is ready by notify.
    """
    lines = []
    for name, text in sections.items():
        keys = dict(pair.split(" = ", 1) for pair in text.split("; ") if pair)
        if name == "root":
            lines.append("[supervisor]")
        elif "strategy" in keys:
            lines.append(f"[group:{name}]")
        else:
            lines.append(f"[worker:{name}]")
            keys = {"command": "dummy", "ready": "notify"} | keys
        lines += [f"{key} = {value}" for key, value in keys.items()]
    return "\n".join(lines) + "\n"
