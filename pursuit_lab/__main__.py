"""`python -m pursuit_lab` is the `pursuit-collab` command."""

from pursuit_lab.cli.arguments import main

if __name__ == "__main__":
    raise SystemExit(main())
