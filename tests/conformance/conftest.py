"""Runs `equikern check` in this process."""

import json

import pytest


@pytest.fixture
def check(equikern):
    def run(*arguments):
        status, output, _ = equikern("check", *arguments, "--format", "json")
        report = json.loads(output)
        assert status == (0 if report["passed"] else 1)
        return report

    return run
