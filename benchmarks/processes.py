"""Times whole processes."""

import subprocess
import sys
from typing import Any

# A small launcher, because a child's peak memory starts from its parent's.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
run = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(run.stderr if run.returncode else 0)
"""


def run_process(*words: object, **options: Any) -> tuple[float, float]:
    """Wall seconds and peak megabytes of Python with these arguments."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, words)]
    seconds, peak = map(float, subprocess.check_output(command, **options).split())
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
