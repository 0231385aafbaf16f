"""python -m benchmarks [--quick] [GROUP...]"""

import argparse
import importlib

from benchmarks.harness import TABLE_HEADER, measure_job

GROUPS = ["riccati", "critics", "streaming", "rules", "batch", "exact", "tools", "interfaces"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
parser.add_argument("--quick", action="store_true", help="smaller inputs and fewer repetitions")
arguments = parser.parse_args()
print(TABLE_HEADER)
for group in arguments.groups or GROUPS:
    for job in importlib.import_module(f"benchmarks.{group}").make_jobs(arguments.quick):
        print(measure_job(job, repetition_count=1 if arguments.quick else 3), flush=True)
