import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import fedproof as fp


def paint(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


@pytest.fixture
def folder(tmp_path):
    for site in ("Bern", "Lyon"):
        for name, level in [("dark", 20), ("Light" if site == "Bern" else "light", 220)]:
            for number in range(15):
                paint(tmp_path / "scans" / site / name / f"{number}.PNG", np.full((6, 4, 3), level + number, np.uint8))
    (tmp_path / "scans" / "Bern" / "dark" / "._0.png").write_text("what macOS leaves")
    (tmp_path / "scans" / "notes.txt").write_text("no picture")
    return tmp_path / "scans"


def test_folders_name_the_sites_and_classes(folder):
    result = fp.run({"data": {"name": "images", "path": folder}, "rounds": 50, "training": {"lr": 0.05}})
    assert (result.names, result.classes, result.accuracy) == (["Bern", "Lyon"], ["Light", "dark"], 1)
    assert result.predict(folder / "Lyon" / "dark") == ["dark"] * 15
    assert fp.data.Images(path=folder / "Bern", size=(3, 2), grey=True).load().shape == (1, 3, 2)


def test_sixteen_bits_keep_their_range(folder):
    paint(folder / "deep.tif", np.full((2, 2), 13107, np.uint16))
    assert torch.equal(fp.data.Images(path=folder).new_rows(folder / "deep.tif", None), torch.full((1, 3, 2, 2), 0.2))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("Lyon/dark/big.png", (9, 9), "set `size`"),
        ("Lyon/stray.png", (6, 4), "out of place"),
        ("Lyon/dark/x.jpg", None, "readable"),
    ],
)
def test_a_bad_picture_is_named(folder, name, content, message):
    paint(folder / name, np.zeros(content, np.uint8)) if content else (folder / name).write_text("?")
    with pytest.raises(fp.InputError, match=f"{name}.*{message}"):
        fp.data.Images(path=folder).load()


@pytest.mark.parametrize("version", ["bin", "py"])
def test_cifar_in_both_of_its_publishers_formats(tmp_path, monkeypatch, version):
    monkeypatch.setenv("FEDPROOF_DATA", str(tmp_path))
    (place := tmp_path / "cifar-10" / f"cifar-10-batches-{version}").mkdir(parents=True)
    pixels, labels = np.repeat(np.uint8([255, 51, 0]), 1024)[None].repeat(10, 0), list(range(10))
    for name in [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]:
        if version == "bin":
            np.column_stack([np.uint8(labels), pixels]).tofile(place / f"{name}.bin")
        else:
            (place / name).write_bytes(pickle.dumps({b"data": pixels, b"labels": labels}, 3))
    dataset = fp.data.CIFAR10().load()
    assert (len(dataset.train), dataset.test.y.tolist(), dataset.classes[3]) == (50, labels, "cat")
    torch.testing.assert_close(dataset.test.x[0].mean(dim=(1, 2)), torch.tensor([1, 0.2, 0]))
    if version == "py":
        (place / "test_batch").write_bytes(pickle.dumps(print))
        with pytest.raises(fp.InputError, match=r"test_batch.*names builtins\.print"):
            fp.data.CIFAR10().load()


def test_ch_mnists_tiles_and_table_are_the_same_data(tmp_path):
    names = ["01_TUMOR", "02_STROMA", "03_COMPLEX", "04_LYMPHO", "05_DEBRIS", "06_MUCOSA", "07_ADIPOSE", "08_EMPTY"]
    rows = [[10 * label + number] * 4096 + [label + 1] for label in range(8) for number in range(5)]
    for place, row in enumerate(rows):
        paint(
            tmp_path / "tiles" / "Kather" / names[row[-1] - 1] / f"{place:02}.tif",
            np.full((150, 150, 3), row[0], np.uint8),
        )
    np.savetxt(tmp_path / "hmnist_64_64_L.csv", rows, "%d", ",", header="pixel0000,...,label", comments="")
    assert fp.data.CHMNIST(path=tmp_path / "tiles").load().digest == fp.data.CHMNIST(path=tmp_path).load().digest
