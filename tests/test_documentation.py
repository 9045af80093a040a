"""Runs the examples in the README, the docs and the docstrings."""

import csv
import doctest
import importlib
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from sybil import Sybil
from sybil.parsers.markdown import CodeBlockParser

import equikern as ek
from equikern.core.context import current_context
from tests.processes import ROOT, TIMEOUT
from tests.samples import TOLERANCE

PAGES = [Path(ROOT, "README.md"), *sorted(Path(ROOT, "docs").glob("*.md"))]
LONG_PAGES = ("clusters.md", "command.md", "performance.md", "plugin-tutorial.md")
LONG_PAGES += ("plugin-workloads.md", "plugin-compiler.md")
LIBRARY_PAGES = ("calibration.md", "torch-and-jax.md")
"""These need PyTorch and JAX."""
LONG_PAGES += LIBRARY_PAGES
DIAGRAMS = ("text", "mermaid")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
SMALL = {"kernel_plugin": "--count 16 --size 8"}
SMALL |= {
    "files": "--count 16 --only 0",
    "queens": "--size 9",
    "queens_limits": "--seconds 0 numpy",
}
SMALL |= {"clusters": "--size 8 --rounds 1", "queens_projection": "10 --samples 2"}
SMALL |= {"auto": "--backends numpy --loops sum-100"}
SMALL |= {"floors": "--count 16 --size 8", "queens_partial_sums": "28:2047 --backend numpy"}
FOLDERS = ("backends", "cli", "conformance", "core", "tables", "workloads")
MODULES = [
    ".".join(("equikern", *file.relative_to(ROOT).with_suffix("").parts))
    for folder in FOLDERS
    for file in sorted(Path(ROOT, folder).rglob("*.py"))
    if ">>>" in file.read_text(encoding="utf-8")
]


def run(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def tables_in(output):
    """Yield each Markdown table as a list of rows of cells, its header first."""
    for text in re.findall(r"(?:^\|.*\n)+", output, re.MULTILINE):
        header, _, *rows = (line[1:-1].split("|") for line in text.splitlines())
        yield [[cell.strip() for cell in row] for row in (header, *rows)]


def check_benchmark(script, *flags):
    """On a small batch, it must print whole tables of finite figures, some of them NumPy's."""
    small = SMALL.get(Path(script).stem, "--count 16")
    output = run(script, *flags, *small.split())
    assert not re.search(r"\b(nan|inf)\b", output), output
    for_numpy = []
    for header, *rows in tables_in(output):
        assert rows, output
        for row in rows:
            assert len(row) == len(header), output
            cells = list(zip(header, row, strict=True))[1:]
            for_numpy += [cell for title, cell in cells if "numpy" in row[0] + title]
            if "worst error" in header and row[0].startswith(("numpy", "opencl", "cuda")):
                assert float(row[header.index("worst error")] or 0) <= TOLERANCE["float32"], output
            if "error / tolerance" in header:
                assert float(row[header.index("error / tolerance")]) <= 1, output
    assert any(re.search(r"\d|runs no kernels", cell) for cell in for_numpy), output


def check_set_up(command):
    """Run the last step of a README command here. CI runs all of its steps, in a fresh clone."""
    create, install, (program, *arguments) = map(shlex.split, command.split(" && "))
    assert create == ["python3", "-m", "venv", ".venv"]
    assert install[:2] == [".venv/bin/pip", "install"]
    extras = re.fullmatch(r"\.\[(.*)\]", install[-1])[1].split(",")
    project = tomllib.loads(Path(ROOT, "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert set(extras) <= set(project["optional-dependencies"])
    if program == ".venv/bin/pytest":
        assert ("test" in extras, arguments) == (True, [])
        return
    assert (program, "plot" in extras) == (".venv/bin/equikern", True)
    rows = csv.DictReader(run("-m", "equikern", *arguments).splitlines())
    volatilities = [float(row["implied_volatility"]) for row in rows if row["status"] == "ok"]
    assert len(volatilities) > 10
    assert 0 < min(volatilities) <= max(volatilities) < 1
    assert Path(arguments[arguments.index("--plot") + 1]).read_bytes().startswith(b"\x89PNG")


def check_shell(example):
    for command in example.parsed.splitlines():
        if command.startswith("python benchmarks/"):
            check_benchmark(*shlex.split(command)[1:])
        else:
            assert Path(example.path).name == "README.md"
            check_set_up(command)


def save_or_run(example):
    """Save a block whose first line is a comment that names a file, and run any other."""
    if named := re.match(r"(?:#|//) (\S+\.\w+)\n", example.parsed):
        Path(named[1]).write_text(example.parsed)
    elif example.parsed.startswith(">>>"):
        test = doctest.DocTestParser().get_doctest(
            example.parsed, {}, "", example.path, example.line
        )
        test.globs = example.namespace
        assert doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed == 0
    else:
        exec(example.parsed, example.namespace)


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, marks=pytest.mark.long) if p.name in LONG_PAGES else p for p in PAGES],
    ids=lambda page: page.name,
)
def test_page(page, configure, install_project, all_devices, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    if 'scale, "opencl"' in text and not any(name.startswith("opencl") for name in all_devices):
        pytest.skip("no opencl device here")
    if page.name in LIBRARY_PAGES and not all(map(find_spec, ("torch", "jax"))):
        pytest.skip("PyTorch or JAX is not installed")
    if page.name == "plugin-tutorial.md":  # the other devices would only be slow peers
        configure('disabled = ["cuda", "opencl"]')
    for folder in ("benchmarks", "examples"):
        shutil.copytree(Path(ROOT, folder), tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # files change within a second

    def check_console(example):
        """Each command must print what follows it."""
        for transcript in f"\n{example.parsed}".split("\n$ ")[1:]:
            command, _, expected = transcript.partition("\n")
            if command.startswith("pip install -e "):
                install_project(command.split()[-1])
                continue
            output = run("-m", *shlex.split(command), status=int("FAILED" in expected))
            assert doctest.OutputChecker().check_output(expected, output, FLAGS), output

    def check_config(example):
        configure(example.parsed)
        current_context()
        configure("")

    checks = {"console": check_console, "sh": check_shell, "toml": check_config}
    checks |= {"python": save_or_run, "c": save_or_run}
    examples = list(Sybil([CodeBlockParser(*check) for check in checks.items()]).parse(page))
    diagrams = sum(text.count(f"\n```{language}\n") for language in DIAGRAMS)
    assert len(examples) + diagrams == text.count("\n```") // 2
    for example in examples:
        example.evaluate()


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), optionflags=FLAGS)
    assert attempted > 0
    assert failed == 0


def test_every_public_function_has_an_example():
    functions = [f for f in map(vars(ek).get, ek.__all__) if not isinstance(f, type)]
    assert [f.__name__ for f in functions if ">>>" not in f.__doc__] == []
