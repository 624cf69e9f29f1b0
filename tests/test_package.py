"""What a user installs: the stubs, the imports, the demo, and the examples in the docs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_stubs_match_the_module():
    assert "Success" in python("-m", "mypy.stubtest", "cash_core._engine")


def test_the_demo_needs_only_numpy_and_polars():
    program = (
        "import sys; from cash_core.cli import main; main(['demo', '--arms', '20000']);"
        "print({'torch', 'distributed', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    out = python("-c", program)
    assert [out.count(s) for s in ("Probably best:", "successive halving:")] == [2, 2]
    assert out.endswith("set()\n")


def examples(page):
    """A block that needs a cluster or a GPU is marked `python title=...`, and is not run."""
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def sentences(text):
    """Real training rounds differently on each machine, so numbers are left out."""
    return re.sub(r"\d[\d,.]*(e-\d+)?", "#", text).splitlines()


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(examples(page)), encoding="utf-8")
    printed = python("page.py", cwd=tmp_path)
    assert printed
    text = page.read_text(encoding="utf-8")
    for shown in re.findall(r"```\n\n```text\n(.*?)```", text, re.DOTALL):
        assert set(sentences(shown)) <= set(sentences(printed))
