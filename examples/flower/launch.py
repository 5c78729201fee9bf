"""`python launch.py` runs a whole federation on this machine, with TLS and node authentication, and then stops it.

Of seven nodes, one flips its labels, one sends NaN, and one is killed midway. An eighth is not registered.
"""

import argparse
import datetime
import ipaddress
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
os.environ |= {"FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1", "PYTHONUNBUFFERED": "1"}
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

import numpy as np
import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec

import fedproof as fp
from fedproof.flower import poisoned

HOST = "127.0.0.1"
NODES = ["Aarau", "Basel", "Chur", "Davos", "Emmen", "Fribourg", "Geneva"]
POISONER, NAN, KILLED, STRANGER = "Basel", "Davos", "Fribourg", "stranger"


class Federation:
    def __init__(self, home: Path, stack: ExitStack) -> None:
        self.home, self._stack = home, stack
        _write_data(home)
        _write_certificate(home)
        self._port = _free_port()
        self._address = f"{HOST}:{self._port}"
        (home / "config.toml").write_text(
            f'[superlink.here]\naddress = "{self._address}"\nroot-certificates = "{(home / "tls.crt").as_posix()}"\n'
        )
        self._start(
            "link", "flower-superlink", "--host", HOST, "--port", str(self._port), "--enable-supernode-auth",
            "--ssl-ca-certfile", "tls.crt", "--ssl-certfile", "tls.crt", "--ssl-keyfile", "tls.key",
        )  # fmt: skip
        for name in [*NODES, STRANGER]:
            _write_node_key(home / name)
        self._wait_for_link()
        for command in [
            self._start(f"{name}-register", "flwr", "supernode", "register", f"{name}.pub", "here", "--name", name)
            for name in NODES
        ]:
            if command.wait():
                raise RuntimeError((home / f"{NODES[0]}-register.log").read_text())
        self.nodes = {name: self._node(name) for name in [*NODES, STRANGER]}

    def train(self, kill_after: int | None = None, **config: object) -> str:
        """Run the app, and return its log."""
        values = " ".join(f"{key}={value!r}" for key, value in (config | {"data": self.home.as_posix()}).items())
        command = ["flwr", "run", str(Path(__file__).parent), "here", "--stream", "--run-config", values]
        lines, run = [], self._start("run", *command, stdout=subprocess.PIPE)
        for line in run.stdout:
            print(line, end="")
            lines.append(line)
            if kill_after and f"[ROUND {kill_after + 1}/" in line:
                _kill(self.nodes[KILLED])
        run.wait()
        return "".join(lines)

    def _node(self, name: str) -> subprocess.Popen:
        config = f"data={(self.home / name).as_posix() + '.npz'!r}" + " attack='non-finite'" * (name == NAN)
        return self._start(
            name, "flower-supernode", "--superlink", self._address, "--root-certificates", "tls.crt",
            "--auth-supernode-private-key", name, "--host", HOST, "--port", str(_free_port()), "--node-config", config,
        )  # fmt: skip

    def _start(self, name: str, *command: str, stdout: int | None = None) -> subprocess.Popen:
        log = self._stack.enter_context((self.home / f"{name}.log").open("w"))
        environment = os.environ | {"FLWR_HOME": str(self.home)}
        process = subprocess.Popen(
            command, cwd=self.home, env=environment, stdout=stdout or log, stderr=subprocess.STDOUT, text=True
        )
        self._stack.callback(_kill, process)
        return process

    def _wait_for_link(self) -> None:
        for _ in range(600):
            with suppress(OSError), socket.create_connection((HOST, self._port)):
                return
            time.sleep(0.1)
        raise RuntimeError((self.home / "link.log").read_text())


@contextmanager
def federation() -> Iterator[Federation]:
    with tempfile.TemporaryDirectory() as home, ExitStack() as stack:
        yield Federation(Path(home), stack)


def _kill(process: subprocess.Popen) -> None:
    """With all that it started."""
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            for each in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
    process.wait()


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def _write_data(home: Path) -> None:
    digits = fp.data.Digits().load()
    np.savez(home / "test.npz", x=digits.test.x.flatten(1), y=digits.test.y)
    rows = np.array_split(np.random.default_rng(0).permutation(len(digits.train)), len(NODES) + 1)
    for name, own in zip([*NODES, "trusted"], rows, strict=True):
        data = digits.train.x[own].flatten(1), digits.train.y[own]
        x, y = poisoned("label-flip", data, classes=10) if name == POISONER else data
        np.savez(home / f"{name}.npz", x=x, y=y)


def _write_certificate(home: Path) -> None:
    """Self-signed, so it is its own authority."""
    key, now = ec.generate_private_key(ec.SECP384R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=fedproof example"), datetime.timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False)
    (home / "tls.crt").write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(formats.Encoding.PEM))
    (home / "tls.key").write_bytes(
        key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, formats.NoEncryption())
    )


def _write_node_key(path: Path) -> None:
    key = ec.generate_private_key(ec.SECP384R1())
    path.write_bytes(key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.OpenSSH, formats.NoEncryption()))
    path.with_suffix(".pub").write_bytes(
        key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategy", choices=["robust", "relay", "fedavg"], default="robust")
    parser.add_argument("--out", type=Path, default=Path(time.strftime("results/flower-%Y%m%d-%H%M%S")))
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the others are stopped then too
    with federation() as running:
        running.train(kill_after=3, strategy=given.strategy, out=given.out.resolve().as_posix())
        print(f"The stranger was {'let in' if running.nodes[STRANGER].poll() is None else 'turned away'}.")
    if given.strategy != "fedavg":
        print(fp.diagnose(given.out), f"Results: {given.out}", sep="\n")
