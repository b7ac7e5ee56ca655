"""Rewrites the last section of docs/compatibility.md: which of TensorFlow's names exist."""

import collections
import functools
from pathlib import Path

import headrace

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"
HEADING = "## Names\n"
MAX_LISTED = 45


def exists(path):
    try:
        functools.reduce(getattr, path, headrace)
    except AttributeError:
        return False
    return True


def names_section():
    spaces = collections.defaultdict(dict)
    for line in Path(__file__).with_name("tensorflow_names.txt").read_text().splitlines():
        if line.startswith("tf.") and "experimental" not in line:
            path = line.split(".")[1:]
            space, name = (f"tf.{path[0]}", ".".join(path[1:])) if path[1:] else ("tf", path[0])
            spaces[space][name] = exists(path)
    rows = []
    for space, names in sorted(spaces.items()):
        missing = [f"`{name}`" for name, present in names.items() if not present]
        shown = "All" if len(missing) == len(names) else ", ".join(missing[:MAX_LISTED])
        shown += ", ..." * (MAX_LISTED < len(missing) < len(names))
        rows.append(f"| `{space}` | {len(names) - len(missing)} of {len(names)} | {shown} |\n")
    return (
        f"{HEADING}\n`make names` writes this table. It counts TensorFlow 2.22's public names, "
        "without the experimental ones.\n\n| Namespace | Present | Missing |\n| --- | --- | --- |\n"
        + "".join(rows)
    )


def page():
    return PAGE.read_text().partition(HEADING)[0] + names_section()


if __name__ == "__main__":
    PAGE.write_text(page())
