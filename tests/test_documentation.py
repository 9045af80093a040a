"""Runs the examples in the README, the docs and the docstrings."""

import doctest
import importlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from sybil import Sybil
from sybil.parsers.markdown import CodeBlockParser, PythonCodeBlockParser

import equikern as ek
from equikern.core.context import current_setting
from tests.processes import ROOT, TIMEOUT

PAGES = [Path(ROOT, "README.md"), *sorted(Path(ROOT, "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
FOLDERS = ("backends", "cli", "conformance", "core", "tables", "workloads")
MODULES = [
    ".".join(("equikern", *file.relative_to(ROOT).with_suffix("").parts))
    for folder in FOLDERS
    for file in sorted(Path(ROOT, folder).rglob("*.py"))
    if ">>>" in file.read_text(encoding="utf-8")
]


def run(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, timeout=TIMEOUT
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_console(example):
    """Each command must print what follows it."""
    for transcript in f"\n{example.parsed}".split("\n$ ")[1:]:
        command, _, expected = transcript.partition("\n")
        output = run("-m", *shlex.split(command))
        assert doctest.OutputChecker().check_output(expected, output, FLAGS), output


def check_shell(example):
    """A benchmark runs here, on a small batch. CI runs the set-up commands, from the README."""
    for command in example.parsed.splitlines():
        if command.startswith("python benchmarks/"):
            assert "| numpy" in run(*shlex.split(command)[1:], "--count", "16")
        else:
            assert Path(example.path).name == "README.md"
            assert command.startswith("python3 -m venv")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, configure):
    def check_config(example):
        configure(example.parsed)
        current_setting()
        configure("")

    checks = {"console": check_console, "sh": check_shell, "toml": check_config}
    parsers = [CodeBlockParser(language, check) for language, check in checks.items()]
    examples = list(Sybil([PythonCodeBlockParser(doctest_optionflags=FLAGS), *parsers]).parse(page))
    for example in examples:
        example.evaluate()
    fences = [line for line in page.read_text(encoding="utf-8").splitlines() if line[:3] == "```"]
    assert {fence[3:] for fence in fences[::2]} <= {"python", *checks}
    assert len(examples) >= len(fences) // 2


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), optionflags=FLAGS)
    assert attempted > 0
    assert failed == 0


def test_every_public_function_has_an_example():
    functions = [f for f in map(vars(ek).get, ek.__all__) if not isinstance(f, type)]
    assert [f.__name__ for f in functions if ">>>" not in f.__doc__] == []
