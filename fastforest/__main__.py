"""`python -m fastforest`."""

import sys

from fastforest.cli import main

if __name__ == "__main__":
    sys.exit(main())
