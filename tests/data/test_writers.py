import json

import numpy as np
import pytest
from conftest import NOWHERE, absent

import fedproof as fp


def test_mnist_by_writer_has_the_published_counts(mnist):
    try:
        sites = fp.data.MNIST(writers=True, mirror=NOWHERE).load().sites
    except fp.InputError:
        absent("QMNIST's labels are neither under $FEDPROOF_DATA nor in the cache")
    sizes = np.bincount(sites.train)
    assert (len(sites.ids), sizes.min(), np.median(sizes), sizes.max()) == (539, 19, 116, 131)


@pytest.fixture
def leaf(tmp_path):
    """Two shards of LEAF's JSON, and the same images as arrays."""
    x, y = np.random.default_rng(0).integers(256, size=(80, 784), dtype=np.uint8), np.arange(80) % 62
    writer, is_test = np.repeat(["f0001_41", "f0002_01", "f0003_42", "f0004_09"], 20), np.arange(80) % 20 >= 18
    for part in ("train", "test"):
        (tmp_path / "leaf" / part).mkdir(parents=True)
        for shard, users in enumerate(np.unique(writer).reshape(2, 2).tolist()):
            rows = {user: (writer == user) & (is_test == (part == "test")) for user in users}
            content = {user: {"x": (x[own] / 255).tolist(), "y": y[own].tolist()} for user, own in rows.items()}
            (tmp_path / "leaf" / part / f"all_data_{shard}.json").write_text(json.dumps({"user_data": content}))
    np.savez(tmp_path / "subset.npz", x=x.reshape(-1, 28, 28), y=y, writer=writer, is_test=is_test)
    return tmp_path / "leaf"


def test_leafs_files_and_their_arrays_are_the_same_data(leaf):
    assert fp.data.FEMNIST(path=leaf).load().digest == fp.data.FEMNIST(path=leaf.parent).load().digest
    result = fp.run({"data": {"name": "femnist", "path": leaf, "invert": True}, "rounds": 1})
    assert result.names == ["f0001_41", "f0002_01", "f0003_42", "f0004_09"] and sum(result.class_totals) == 8


def test_a_missing_or_damaged_shard_is_named(leaf):
    with pytest.raises(fp.InputError, match=r"preprocess\.sh"):
        fp.data.FEMNIST(path=leaf / "train").load()
    (leaf / "test" / "all_data_1.json").write_text('{"users": []}')
    with pytest.raises(fp.InputError, match=r"all_data_1\.json is not in FEMNIST's form"):
        fp.data.FEMNIST(path=leaf).load()
