"""A formulation's key follows whatever its code depends on, and nothing else."""

import os
import subprocess
import sys

import pytest

import svmopt
from svmopt.experiments.identity import digest

VARIANT = """
import functools
import svmopt

{helper}

@svmopt.classifier
def keyed_svm(space, X, y):
    return helper
"""
HELPERS = {
    "cached": "@functools.cache\ndef helper(): return EDITED",
    "compiled": "import numba\n@numba.njit\ndef helper(): return EDITED",
    "partial": "def scaled(x, by): return by * x * EDITED\nhelper = functools.partial(scaled, by=2)",
    "class": "class helper:\n    def cost(self): return EDITED",
    "method": "class Loss:\n    def cost(self): return EDITED\nhelper = Loss().cost",
    "instance": "class Loss: pass\nhelper = Loss()\nhelper.itself, helper.cost = helper, EDITED",
    "formulation": "@svmopt.classifier\ndef helper(space, X, y): return keyed_svm, EDITED",
}


@pytest.mark.parametrize("kind", HELPERS)
def test_an_edit_to_a_helper_changes_the_key(kind, project, monkeypatch):
    monkeypatch.setattr("svmopt.registry._registered", {})

    def key(value):
        file = project.write("keyed.py", VARIANT.format(helper=HELPERS[kind].replace("EDITED", value)))
        return digest(svmopt.make(f"{file}:keyed_svm"))

    assert key("1") == key("1  # a comment") != key("3")


def test_the_catalogues_keys_are_distinct_and_the_same_in_any_process():
    script = (
        "import svmopt; from svmopt.experiments.identity import digest; "
        "print(*(digest(svmopt.get(name)) for name in svmopt.names()))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}).split()
        for seed in "12"
    )

    assert first == second and len(set(first)) == len(first) > 80
