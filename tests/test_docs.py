import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_the_table_of_names_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "compatibility.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "Run `make names`."


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([\w./-]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
