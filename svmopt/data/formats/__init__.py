"""One reader for each kind of file. Each returns a Table, and leaves it to the caller to name the file in errors."""
