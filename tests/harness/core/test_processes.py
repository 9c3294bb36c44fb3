import subprocess
import sys

from .test_workers import eventually, running

# The child is held up until its parent has gone, as on a busy machine.
FORKS_AND_GOES = """
import os, time
from gpukernel.core.processes import Child
parent, child = os.getpid(), Child()
def wait_for_the_parent_to_go():
    while os.getppid() == parent: time.sleep(0.01)
if {late}: os.register_at_fork(after_in_child=wait_for_the_parent_to_go)
if channel := child.fork():
    channel.send("started")
    time.sleep(30)
else:
    {late} or child.channel.receive()
    print(child.pid, flush=True)
"""


def test_a_fork_goes_with_its_parent_however_late_it_starts():
    for late in (False, True):
        command = [sys.executable, "-c", FORKS_AND_GOES.format(late=late)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
            pid = int(parent.stdout.readline())
        assert eventually(lambda pid=pid: not running(pid))


def test_a_fork_that_is_interrupted_as_it_starts_has_no_child_to_end():
    """Ctrl-C may take it into its parent's clean-up."""
    program = """
from gpukernel.core.processes import Child
Child().end(0)
if (child := Child()).fork(): child.end(0)
else: raise SystemExit(child.wait(20))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, start_new_session=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
