"""Benchmarks are too slow to run here, but a rename must not break one unnoticed."""

from importlib import import_module

import pytest

from tests.support import ROOT

NAMES = sorted(path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_imports_and_says_what_it_measures(name):
    assert import_module(f"benchmarks.{name}").__doc__
