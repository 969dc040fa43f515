"""python -m benchmarks.mutation [operations | pairs] [--models FOLDER]"""

import argparse
from pathlib import Path

from benchmarks.mutation import operations, pairs

parser = argparse.ArgumentParser(description="Plants small faults, and counts those that are caught.")
parser.add_argument("part", nargs="?", choices=["operations", "pairs"], help="Only this part.")
parser.add_argument("--models", type=Path, default=Path("../shared/data/models"), help="The models for `pairs`.")
arguments = parser.parse_args()
if arguments.part != "pairs":
    operations.main()
if arguments.part != "operations":
    pairs.main(arguments.models)
