"""Single-node Slurm. Its daemons listen on every interface, so they get a network namespace with loopback alone."""

import os
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from .services import Network, Service, program, wait_until

INSTALL = "apt-get install slurmctld slurmd slurm-client munge"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES
"""


class Node(Network):
    def jobs(self, states="all"):
        """The state of each job, by its id."""
        listed = self.run("squeue", "--noheader", "--format=%i %T", f"--states={states}")
        assert listed.returncode == 0, listed.stderr
        return dict(line.split() for line in listed.stdout.splitlines())

    def active(self):
        return self.jobs("pending,running,completing")


@contextmanager
def slurm_node():
    munged, slurmctld, slurmd = (program(name, INSTALL) for name in ("munged", "slurmctld", "slurmd"))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="slurm-")))  # a socket's path must be short
        folder.chmod(0o755)
        node = stack.enter_context(Node(SLURM_CONF=folder / "slurm.conf"))
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")  # unused, but slurmd would look for a mount
        (folder / "spool").mkdir()
        (folder / "munge.key").touch(mode=0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munge = [munged, "--foreground", f"--socket={folder}/munge.socket", *files]
        stack.enter_context(Service([*node.inside, *munge], folder / "munged.log"))
        wait_until((folder / "munge.socket").exists, "munged", 60)
        for daemon in (slurmctld, slurmd):
            stack.enter_context(Service([*node.inside, daemon, "-D"], folder / f"{Path(daemon).name}.log", node.env))
        try:
            wait_until(lambda: "idle" in node.run("sinfo", "--noheader", "--format=%T").stdout.split(), "Slurm", 60)
        except AssertionError:
            pytest.fail("\n".join(log.read_text() for log in folder.glob("*.log")))
        try:
            yield node
        finally:
            node.run("scancel", "--partition=main")
            wait_until(lambda: not node.active(), "the jobs to end")
