import http.server
import json
import os
import shutil
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

import fedproof as fp
from fedproof.cli import main
from fedproof.kernels import devices

settings.register_profile(
    "quick", max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}  # before Flower is imported
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # pytest's workers share the cores, so their idle threads must not spin

NOWHERE = "http://127.0.0.1:1"  # so that a missing data set is never downloaded


@contextmanager
def serving(folder):
    """The folder's files on loopback."""
    server = http.server.HTTPServer(("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def absent(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def mnist():
    try:
        return fp.data.MNIST(mirror=NOWHERE).load()
    except fp.InputError:
        absent("MNIST is neither under $FEDPROOF_DATA nor in the cache")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        absent("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=path, args=[*offline, "--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture(params=["kernels", "gpu-code"])
def path(request, monkeypatch):
    """Run once on the compiled kernels, and once on the plain torch code that a GPU would take."""
    if request.param == "gpu-code":
        monkeypatch.setattr(devices, "WITH_KERNELS", set())
    return request.param


@pytest.fixture
def small():
    """A spec that trains in a few hundredths of a second."""
    return {
        "data": "digits", "model": "linear", "rounds": 30, "partition": {"clients": 15}, "training": {"lr": 1.0},
        "device": "cpu",
    }  # fmt: skip


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run
