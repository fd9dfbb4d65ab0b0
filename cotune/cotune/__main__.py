"""`python -m cotune`."""

from cotune.cli import main

if __name__ == "__main__":
    main()
