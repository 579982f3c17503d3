"""A model file whose parts disagree is refused, and a writer that dies leaves the earlier file whole."""

import io
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from catalogue_support import two_classes
from numpy.testing import assert_array_equal

import svmopt
from svmopt import storage
from svmopt.estimators import ModelRecord

X, y = two_classes(40, 5)


def with_member(path, name, content):
    """A copy of the archive in which one member is replaced."""
    altered = path.with_name("altered.svm")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(altered, "w") as new:
        for member in old.namelist():
            new.writestr(member, content if member == name else old.read(member))
    return altered


def as_bytes(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "poly"])
def test_an_array_of_another_shape_is_refused_or_unused(tmp_path, kernel, layout):
    model, path, refused = svmopt.make("c_svm", kernel=kernel).fit(layout(X), y), tmp_path / "model.svm", 0
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        arrays = {name: np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
    for name, array in arrays.items():
        for spoiled in (array[:-1], array[..., :-1]) if array.ndim else ():
            try:
                loaded = svmopt.load(with_member(path, name, as_bytes(spoiled)))
            except svmopt.InputError:
                refused += 1
                continue
            assert_array_equal(loaded.decision_function(layout(X)), model.decision_function(layout(X)))
    assert refused >= 4


def test_an_array_that_claims_a_petabyte_is_refused(tmp_path):
    storage.write(path := tmp_path / "model.svm", np.zeros(3))
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (2**47,)}
    )
    with pytest.raises(svmopt.InputError, match="damaged"):
        svmopt.load(with_member(path, "0.npy", header.getvalue()))


@pytest.mark.parametrize("content", ['{"record": ["model", []]}', "[" * 100_000, '{"array": "one"}'], ids=len)
def test_a_document_of_another_form_is_refused(tmp_path, content):
    storage.write(path := tmp_path / "model.svm", None)
    with pytest.raises(svmopt.InputError, match="damaged"):
        svmopt.load(with_member(path, "model.json", f'{{"version": 1, "content": {content}}}'))


def test_a_record_of_an_unknown_task_is_refused(tmp_path):
    storage.write(tmp_path / "model.svm", ModelRecord("c_svm", "juggling", [], {}, {}))
    with pytest.raises(svmopt.InputError, match="damaged"):
        svmopt.load(tmp_path / "model.svm")


KILLED_WRITER = """
import os, signal, sys
import numpy as np
from svmopt import storage
np.save = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
storage.write(sys.argv[1], np.zeros(3))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_a_kill_during_a_save_leaves_the_earlier_file(tmp_path):
    storage.write(path := tmp_path / "model.svm", np.ones(3))
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, path]).returncode == -signal.SIGKILL
    assert_array_equal(storage.read(path), np.ones(3))
