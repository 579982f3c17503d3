"""The guide to choosing covers the whole catalogue, and names nothing else."""

import re

from support import ROOT

import svmopt


def test_the_guide_names_exactly_the_catalogue():
    named = set(re.findall(r"`([a-z][a-z0-9_]*)`", (ROOT / "docs" / "choosing.md").read_text()))
    catalogue = {
        name for name in svmopt.names() if svmopt.get(name).primal.__module__.startswith("svmopt_formulations")
    }
    assert named - svmopt.get("c_svm").options.keys() == catalogue
