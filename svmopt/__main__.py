"""`python -m svmopt` is the `svmopt` command."""

from svmopt.cli import main

if __name__ == "__main__":
    main()
