"""Runs each test that takes `device` on every device here, away from the user's own settings."""

import functools
import os
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import equikern as ek
from equikern.core import registry, selection

settings.register_profile(
    "tests",
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("tests")


def pytest_addoption(parser):
    parser.addoption(
        "--require",
        action="append",
        default=["opencl"] if os.environ.get("CI") else [],
        help="fail, rather than skip its tests, if this backend or device is not available",
    )
    parser.addoption("--nvrtc", action="store_true", help="likewise if NVRTC is not installed")


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    Path(folder.name, "plugins.toml").touch()
    os.environ.pop("EQUIKERN_BACKEND", None)
    os.environ["EQUIKERN_CONFIG"] = str(Path(folder.name, "plugins.toml"))
    os.environ["EQUIKERN_CACHE"] = str(Path(folder.name, "cache"))
    for name in config.getoption("require"):
        if not available(name):
            reasons = [f"{d.name}: {d.reason}" for d in ek.devices() if not d.available]
            raise pytest.UsageError(f"{name} is required, and not available. {reasons}")


def pytest_report_header():
    return [f"{d.name}: {d.description if d.available else d.reason}" for d in ek.devices()]


@functools.cache
def available(*prefixes):
    return [d.name for d in ek.devices() if d.available and d.name.startswith(prefixes)]


def pytest_generate_tests(metafunc):
    families = {
        "device": ("numpy", "opencl", "cuda"),
        "kernel_device": ("opencl", "cuda"),
        "opencl_device": ("opencl",),
        "cuda_device": ("cuda",),
    }
    for argument, prefixes in families.items():
        if argument in metafunc.fixturenames:
            absent = pytest.mark.skip(reason=f"no {' or '.join(prefixes)} device here")
            metafunc.parametrize(argument, available(*prefixes) or [pytest.param("", marks=absent)])


@pytest.fixture
def all_devices():
    return available("numpy", "opencl", "cuda")


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Makes some text the user's plugins.toml."""

    def write(text):
        with tempfile.NamedTemporaryFile("w", dir=tmp_path, suffix=".toml", delete=False) as file:
            file.write(textwrap.dedent(text))
        monkeypatch.setenv("EQUIKERN_CONFIG", file.name)
        return file.name

    return write


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs some source as a plugin, with a real entry point, for this test alone."""
    fresh = functools.cache(registry._checked_registry.__wrapped__)
    monkeypatch.setattr(registry, "_checked_registry", fresh)
    monkeypatch.setattr(registry, "_registry", functools.cache(registry.Registry))
    monkeypatch.setattr(selection, "_warned", set())
    modules = []

    def install_plugin(name, source):
        module = f"plugin_{name}_{len(modules)}"
        modules.append(module)
        info = tmp_path / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[equikern]\n{name} = {module}\n")
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return module

    yield install_plugin
    for module in modules:
        sys.modules.pop(module, None)
