import os
import re
import runpy
import subprocess
import sys

import pytest

from tests.manual.blocks import PAGES, ROOT, examples


def follow(page, folder):
    search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, "-m", "tests.manual.reader", page],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": search},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    result = follow(page, tmp_path)
    if result.returncode:
        pytest.fail(result.stdout, pytrace=False)


@pytest.mark.parametrize(
    "example",
    [
        "```python\ntf.no_such_name\n```",
        "    headrace show no_such_model\n    true",
        "```sh\nmake no-such-target\n```",
        "```sh\npip install '.[no-such-extra]'\n```",
        "```c\nint main() { return 1; }\n```",
        "```\nunmarked\n```",
    ],
)
def test_a_broken_example_is_noticed(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Text.\n\n{example}\n")
    result = follow(page, tmp_path)
    assert result.returncode != 0
    assert result.stdout.startswith("page.md:")


def test_the_table_of_names_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "compatibility.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "Run `make names`."


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
