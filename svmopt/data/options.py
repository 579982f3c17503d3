"""What the user says about a file, where the file itself leaves it open."""

import codecs
from dataclasses import dataclass

from svmopt.errors import InputError, unknown_name
from svmopt.storage import storable

FORMATS = ("arff", "csv", "jsonl", "libsvm", "npz", "parquet", "xlsx")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@storable("read_options")
@dataclass(frozen=True)
class ReadOptions:
    """Each is also a command-line option and a key of an experiment's data set. None leaves it to the file."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("missing", "text"):
            given = getattr(self, name)
            several = isinstance(given, list | tuple)
            object.__setattr__(self, name, tuple(map(str, given if several else [given])))
        if self.delimiter is not None:
            object.__setattr__(self, "delimiter", _DELIMITER_NAMES.get(self.delimiter, self.delimiter))
            if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                raise InputError(f"The delimiter must be one character, 'tab' or 'space', not {self.delimiter!r}.")
        if self.format not in (None, *FORMATS):
            raise unknown_name("format", self.format, FORMATS)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.skip_rows < 0:
            raise InputError(f"skip_rows counts lines, so it cannot be {self.skip_rows}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"Unknown encoding {self.encoding!r}. Usual ones: utf-8, cp1252, utf-16.") from None
