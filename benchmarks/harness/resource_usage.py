"""Runs a command, and prints its CPU time, peak memory and output as JSON.

This is a separate process because, on Linux, a child's peak memory starts at its parent's.
"""

import json
import resource
import subprocess
import sys

output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([usage.ru_utime + usage.ru_stime, megabytes, output]))
