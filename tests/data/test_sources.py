import gzip
import hashlib

import numpy as np
import pytest
import sklearn.datasets
import torch
from conftest import serving

import fedproof as fp
from fedproof.data import MNIST


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A tiny data set in MNIST's format, which stands in for the published one."""
    folder, checksums = tmp_path / "published" / "mnist", []
    folder.mkdir(parents=True)
    for part in ("train", "t10k"):
        for name, values in [("images-idx3", np.full((20, 4, 4), 51)), ("labels-idx1", np.arange(20) % 10)]:
            header = np.array([0x800 + values.ndim, *values.shape], ">u4")
            content = gzip.compress(header.tobytes() + values.astype(np.uint8).tobytes())
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(content)
            checksums.append(hashlib.md5(content).hexdigest())
    monkeypatch.setattr(MNIST, "md5", tuple(checksums))
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv("FEDPROOF_DATA", raising=False)
    return folder


@pytest.fixture
def mirror(files):
    with serving(files) as address:
        yield address


def test_a_download_happens_once(files, mirror):
    assert (MNIST(mirror=mirror).load().train.x == 0.2).all()
    for file in files.iterdir():
        file.unlink()
    assert len(MNIST(mirror=mirror).load().test) == 20


def test_a_download_must_match_its_hash(files, mirror):
    (files / "train-labels-idx1-ubyte.gz").write_bytes(b"something else")
    with pytest.raises(fp.InputError, match="not the published file"):
        MNIST(mirror=mirror).load()


def test_a_failed_download_says_what_to_do(mirror):
    with pytest.raises(fp.InputError, match=r"could not download .*404.* FEDPROOF_DATA"):
        MNIST(mirror=f"{mirror}/nothing").load()


@pytest.mark.parametrize(
    "damage", [lambda b: b[:30], lambda b: b"", lambda b: b"<html>", lambda b: gzip.compress(gzip.decompress(b)[:-1])]
)
def test_a_corrupt_file_is_named(files, monkeypatch, damage):
    monkeypatch.setenv("FEDPROOF_DATA", str(files.parent))
    file = files / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(fp.InputError, match=f"{file.name} is corrupt"):
        MNIST().load()


def test_mnist_has_its_published_statistics(mnist):
    assert (len(mnist.train), len(mnist.test), mnist.shape) == (60_000, 10_000, (1, 28, 28))
    assert mnist.train.x.mean() == pytest.approx(0.1307, abs=1e-4)
    assert mnist.test.y[:5].tolist() == [7, 2, 1, 0, 4]


@pytest.mark.parametrize("name", ["digits", "breast-cancer"])
def test_bundled_data_is_scikit_learns_with_a_stratified_test_set(name):
    ours, theirs = fp.data.Data.resolve(name).load(), getattr(sklearn.datasets, f"load_{name.replace('-', '_')}")()
    counts = np.bincount(theirs.target)
    assert (np.bincount(torch.cat([ours.train.y, ours.test.y])) == counts).all()
    assert np.abs(np.bincount(ours.test.y) - counts / 5).max() <= 1
    assert ours.classes == tuple(map(str, theirs.target_names))


def test_a_dataset_object_with_text_labels():
    x = np.random.default_rng(0).standard_normal((300, 3))
    items = [(torch.tensor(row), "yes" if row[0] > 0 else "no") for row in x]
    result = fp.run({"data": torch.utils.data.Subset(items, range(300)), "model": torch.nn.Linear(3, 2), "rounds": 50})
    assert result.classes == ["no", "yes"] and result.accuracy > 0.9
