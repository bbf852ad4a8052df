"""`python -m photomask` is the `photomask` command."""

import sys

from photomask.cli import main

if __name__ == "__main__":
    sys.exit(main())
