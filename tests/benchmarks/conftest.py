"""The benchmarks are not installed with the package, so they are imported from the clone."""

import sys
from pathlib import Path

# Last on the path, so that an installed fastforest still comes before the clone's.
sys.path.append(str(Path(__file__).resolve().parents[2]))
