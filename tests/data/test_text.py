import gzip
import hashlib
import tarfile

import numpy as np
import pytest
import torch
from conftest import serving

import fedproof as fp
from fedproof.data import EMNIST, DBpedia
from fedproof.data.published import Archive

WORDS = ["the", ",", "good", "bad", "film", "well-made"]


@pytest.fixture
def vectors(tmp_path):
    rows = np.random.default_rng(0).standard_normal((len(WORDS), 8)).round(3)
    (tmp_path / "vectors.txt").write_text(
        "".join(f"{w} {' '.join(map(str, r))}\n" for w, r in zip(WORDS, rows, strict=True))
    )
    return tmp_path / "vectors.txt"


def test_a_text_cnn_learns_and_predicts_from_files(tmp_path, vectors):
    lines = [
        f'"The {"film, " * (i // 2 % 4)}{word.upper()} unheard-of",{word}'
        for i, word in enumerate(["good", "bad"] * 100)
    ]
    (tmp_path / "reviews.csv").write_text("\n".join(["review,mood", *lines]))
    data = fp.data.Text(path=tmp_path / "reviews.csv", label="mood", text="review", vectors=vectors, length=25)
    assert data.tokens(["Well-made, THE ? film"])[0, :5].tolist() == [6, 2, 1, 5, 0]
    spec = {"data": data, "model": {"name": "text-cnn", "filters": 16}, "rounds": 40, "partition": {"clients": 3}}
    result = fp.run(spec | {"training": {"optimizer": "adam", "lr": 0.01}}, out=tmp_path / "out")
    assert result.accuracy == 1 and torch.equal(result.state_dict["0.weight"], data.word_vectors())
    (tmp_path / "new.csv").write_text('review\n"the film, bad"\n"the film, good"\n')
    assert fp.load(tmp_path / "out").predict(tmp_path / "new.csv") == ["bad", "good"]
    assert result.predict(["The good", "the film, BAD"]) == ["good", "bad"]
    with pytest.raises(fp.InputError, match="should be a token's number"):
        fp.run(spec | {"attacks": {"name": "backdoor", "value": 2.5}})
    with pytest.raises(fp.InputError, match="can't read text; use text-cnn"):
        fp.run({"data": data})


def test_dbpedia_comes_out_of_its_publishers_archive(tmp_path, vectors, monkeypatch):
    for name, count in [("train", 4), ("test", 2)]:
        (tmp_path / f"{name}.csv").write_text('1,"Good"," the ""film"""\n13,"Good"," bad"\n' * count)
    with tarfile.open(tmp_path / "d.tar.gz", "w:gz") as archive:
        for name in ("train", "test"):
            archive.add(tmp_path / f"{name}.csv", f"dbpedia_csv/{name}.csv")
    monkeypatch.setattr(
        DBpedia,
        "archive",
        Archive("", "d.tar.gz", "md5:" + hashlib.md5((tmp_path / "d.tar.gz").read_bytes()).hexdigest()),
    )
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv("FEDPROOF_DATA", raising=False)
    with serving(tmp_path) as mirror:
        dataset = DBpedia(vectors=vectors, length=2, mirror=mirror).load()
    assert (dataset.classes, len(dataset.train), dataset.test.x[:2].tolist()) == (
        ("Company", "Film"),
        8,
        [[1, 5], [4, 0]],
    )


def test_emnist_is_transposed_and_its_letters_count_from_one(tmp_path, monkeypatch):
    (tmp_path / "emnist").mkdir()
    monkeypatch.setenv("FEDPROOF_DATA", str(tmp_path))
    for part in ("train", "test"):
        for name, values in [("images-idx3", np.array([[[0, 255], [0, 0]]] * 2)), ("labels-idx1", np.array([1, 26]))]:
            content = (
                np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes() + values.astype(np.uint8).tobytes()
            )
            (tmp_path / f"emnist/emnist-letters-{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    dataset = EMNIST(split="letters").load()
    assert dataset.train.x[0, 0].tolist() == [[0, 0], [1, 0]]
    assert [dataset.classes[label] for label in dataset.test.y] == ["A", "Z"]
