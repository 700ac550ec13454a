"""Run the command as `python -m ctcrf`."""

import sys

from ctcrf.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
