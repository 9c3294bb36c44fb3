"""One bad kernel fails one test: files with GPU tests run in a process that is replaced after a fault.

hooks.py        decides whether any test needs it
supervisor.py   in pytest's own process: hands tests over, and reports what comes back
process.py      starts the other process, by a fork where that is safe, and ends it
runner.py       in the other process: runs the tests
sanitizer.py    compute-sanitizer around the runner
"""
