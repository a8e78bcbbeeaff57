"""What `--cluster` names: a scheduler's address, or a YAML file that describes a cluster."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from dask.utils import parse_bytes
from distributed import Security
from distributed.comm import get_address_host_port
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from milpipe.errors import InputError, unknown_name
from milpipe.sections import Section
from milpipe.yaml_file import OneOrMore, read_yaml

MIN_WORKER_BYTES = 400 * 10**6  # its libraries alone take most of this
_SUPERVISOR_BYTES = 250 * 10**6  # the process that starts a job's workers


def worker_bytes(value: object) -> int:
    """Parse a worker's memory, such as "4GB"."""
    try:
        size = parse_bytes(str(value))
    except (ValueError, OverflowError):
        size = 0
    if size < MIN_WORKER_BYTES:
        raise InputError(f"A worker's memory must be a size with its unit, such as 4GB, from 400MB up; got {value!r}.")
    return size


Word = Annotated[str, Field(pattern=r"^\S+$")]
Lines = Annotated[list[str], OneOrMore]


class _ClusterFile(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    subject: ClassVar[str] = "cluster file"


class Tls(Section):
    """The files of the certificate authority, the certificate and its key."""

    subject: ClassVar[str] = "tls section"
    ca: Path
    cert: Path
    key: Path


class RunningScheduler(_ClusterFile):
    """A scheduler that someone else started."""

    kind: Literal["scheduler"] = "scheduler"
    address: str
    tls: Annotated[Tls, BeforeValidator(Tls.parse)] | None = None

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        try:
            is_valid = self.address.startswith("inproc://") or 0 < get_address_host_port(self.address)[1] < 2**16
        except (ValueError, NotImplementedError):
            is_valid = False
        if not is_valid:
            raise InputError(f"{self.address!r} is not a Dask scheduler's address, such as tcp://host:8786.")
        if self.tls and not self.address.startswith("tls://"):
            raise InputError(f"With `tls`, the address must start with tls://; got {self.address!r}.")
        return self

    def security(self) -> Security:
        """Return the TLS settings: those of `tls`, or else those of Dask's own configuration."""
        if self.tls is None:
            security = Security()
            if self.address.startswith("tls://") and not security.get_tls_config_for_role("client")["ca_file"]:
                raise InputError(f"{self.address} needs a cluster file with `address` and `tls: {{ca, cert, key}}`.")
            return security
        security = Security(
            require_encryption=True,
            tls_ca_file=str(self.tls.ca),
            **{f"tls_{role}_cert": str(self.tls.cert) for role in ("client", "worker")},
            **{f"tls_{role}_key": str(self.tls.key) for role in ("client", "worker")},
        )
        try:
            security.get_connection_args("client")
        except OSError as error:
            files = f"{self.tls.ca}, {self.tls.cert} and {self.tls.key}"
            raise InputError(f"{files} are not a PEM authority, certificate and matching key: {error}") from error
        return security


class OnDemand(_ClusterFile):
    """A cluster that lasts for one run, made of jobs (or pods) of `cores` workers each."""

    memory: Annotated[int, BeforeValidator(worker_bytes)]
    max_jobs: int = Field(ge=1, le=10_000)
    min_jobs: int = Field(1, ge=1)
    cores: int = Field(1, ge=1, le=1024)
    gpus: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.min_jobs > self.max_jobs:
            raise InputError(f"min_jobs ({self.min_jobs}) is more than max_jobs ({self.max_jobs}).")
        if self.gpus > self.cores:
            raise InputError(f"Each GPU needs a worker, but a job has {self.gpus} gpus and only {self.cores} cores.")
        return self

    @property
    def job_bytes(self) -> int:
        return self.cores * self.memory + _SUPERVISOR_BYTES

    def gpus_for(self, device: str) -> int:
        """Return the GPUs to ask for in each job: none for a run that would leave them idle."""
        if device == "cuda" and not self.gpus:
            raise InputError("--device cuda needs `gpus: N` in the cluster file.")
        return self.gpus if device == "cuda" else 0

    def worker_flags(self, device: str) -> list[str]:
        """Return the flags of a job's `milpipe worker`."""
        return ["--workers", str(self.cores), "--memory-limit", str(self.memory), "--gpus", str(self.gpus_for(device))]


class BatchCluster(OnDemand):
    """A cluster of batch jobs."""

    kind: Literal["slurm", "pbs", "lsf", "sge"]
    queue: Word | None = None
    account: Word | None = None
    walltime: Word | None = None
    directives: Lines = Field(default_factory=list)
    setup: Lines = Field(default_factory=list)
    python: str | None = None
    interface: Word | None = None
    host: Word | None = None
    folder: Path | None = None


class KubernetesCluster(OnDemand):
    """A cluster of pods."""

    kind: Literal["kubernetes"]
    image: Word
    namespace: Word | None = None
    secrets: Lines = Field(default_factory=list)
    volumes: dict[str, str] = Field(default_factory=dict)
    node_selector: dict[str, str] = Field(default_factory=dict)


Cluster = RunningScheduler | BatchCluster | KubernetesCluster
_KINDS: dict[str, type[Cluster]] = {
    **dict.fromkeys(("slurm", "pbs", "lsf", "sge"), BatchCluster),
    "kubernetes": KubernetesCluster,
    "scheduler": RunningScheduler,
}


def is_address(text: str) -> bool:
    """Return whether `--cluster` names a scheduler's address rather than a file."""
    return "://" in text or (re.fullmatch(r"[^/\\]+:\d+", text) is not None and not Path(text).is_file())


def read_cluster(text: str) -> Cluster:
    """Return the cluster that `--cluster` names. Paths in a file are relative to the file."""
    if is_address(text):
        return RunningScheduler.parse({"address": text.strip()})
    path = Path(text).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"{text!r} is neither a cluster file nor a scheduler's address, such as tcp://host:8786.")
    keys = read_yaml(path)
    if not isinstance(keys, dict) or not (keys.get("kind") or keys.get("address")):
        raise InputError(f"{path} must give a scheduler's `address`, or a `kind`: {', '.join(_KINDS)}.")
    kind = str(keys.get("kind") or "scheduler").lower()
    if kind not in _KINDS:
        raise unknown_name("kind of cluster", kind, _KINDS)

    def beside(value: Any) -> Any:
        return path.parent / Path(value).expanduser() if isinstance(value, str) else value

    if "folder" in keys:
        keys["folder"] = beside(keys["folder"])
    if isinstance(keys.get("tls"), dict):
        keys["tls"] = {name: beside(file) for name, file in keys["tls"].items()}
    return _KINDS[kind].parse(keys | {"kind": kind})


def files_for_workers(address: str, temporary: Security) -> dict[str, str]:
    """Return a cluster file and its credentials by file name, which is all that `milpipe worker` needs to join."""
    pems = temporary.get_tls_config_for_role("worker")
    return {
        "cluster.yaml": json.dumps(
            {"address": address, "tls": {"ca": "cert.pem", "cert": "cert.pem", "key": "key.pem"}}
        ),
        "cert.pem": pems["cert"],
        "key.pem": pems["key"],
    }
