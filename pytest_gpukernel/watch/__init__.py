"""`--gpukernel-watch`: a verdict at every save.

The first process loads nothing of the project and never starts a GPU. It keeps libraries imported, and
forks each round ahead of time, so that a round finds its device ready and yet has no state from the last.

watcher.py     that first process: starts and cancels rounds
changes.py     which files were really changed
graph.py       which tests a file affects
preloading.py  the libraries that it keeps imported
rounds.py      in a round's pytest and its runner: stands by, warms the device, and runs the plan
recording.py   in the same two: logs what each test reads
"""
