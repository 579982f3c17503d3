import json
from dataclasses import dataclass

import pytest

from svmopt.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.status == 0, self.err
        return self.out.splitlines()


@pytest.fixture
def svmopt(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder. Further arguments may hold spaces."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        return Result(stop.value.code, *capsys.readouterr())

    return run
