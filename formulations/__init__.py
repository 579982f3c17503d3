"""The catalogue: mathematics only, written on the public API of svmopt."""
