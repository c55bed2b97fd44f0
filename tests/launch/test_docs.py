import dataclasses
import re

import pytest

import stallwatch
from stallwatch import catalog
from stallwatch._settings import Settings
from tests.support import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def examples(name):
    found = re.findall(r"^```python\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("name", ["api.md", "adding-to-a-service.md"])
def test_a_pages_examples_run_in_order(execute, write, name):
    done = execute("python", write("example.py", "\n".join(examples(name))))
    assert (done.returncode, done.stderr) == (0, "")


def test_the_example_adapter_works_once_it_is_among_the_others(execute, write):
    for example in examples("writing-an-adapter.md"):
        write(example.splitlines()[0].removeprefix("# "), example)
    code = "from stallwatch import _adapters; _adapters.__path__.append('_adapters'); import shop"
    done = execute("python", "-c", code)
    assert (done.returncode, done.stderr) == (0, "")


def test_every_public_name_and_setting_is_documented():
    assert not [name for name in stallwatch.__all__ if f"`{name}" not in page("api.md")]
    variables = [f"STALLWATCH_{field.name.upper()}" for field in dataclasses.fields(Settings)]
    assert not [name for name in variables if f"| `{name}` |" not in page("settings.md")]


def test_the_metrics_reference_is_current_and_has_every_metric(execute, tmp_path):
    execute("python", ROOT / "scripts" / "generate-metrics-reference", "metrics.md")
    assert (tmp_path / "metrics.md").read_text(encoding="utf-8") == page("metrics.md")
    assert not [name for name in catalog.METRICS if f"\n| `{name}` |" not in page("metrics.md")]
