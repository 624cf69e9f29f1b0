"""`python -m cash_core` is the command `cash-core`."""

import sys

from .cli import main

if __name__ == "__main__":
    sys.exit(main())
