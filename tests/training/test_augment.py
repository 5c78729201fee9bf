from itertools import product

import numpy as np
import pytest
import torch

import fedproof as fp
from fedproof.core.keys import Key
from fedproof.training import Augment


def test_shifts_and_flips_are_those_of_numpy_and_all_occur():
    image = np.random.default_rng(0).random((2, 6, 9), np.float32)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], "edge")
    moved = [padded[:, down : down + 6, across : across + 9] for down, across in product(range(3), repeat=2)]
    expected = torch.tensor(np.array(moved + [each[:, :, ::-1] for each in moved]))
    found = Augment(shift=1, flip=True).apply(torch.tensor(image).repeat(300, 1, 1, 1), np.arange(300), Key(0))
    errors, which = (found[:, None] - expected).abs().amax(dim=(2, 3, 4)).min(dim=1)
    assert errors.max() < 1e-5 and len(which.unique()) == 18


def test_turns_keep_distances_and_depend_on_the_row_alone():
    down, across = torch.meshgrid(torch.arange(-7.0, 8), torch.arange(-10.0, 11), indexing="ij")
    places, augment = torch.stack([across, down]).repeat(200, 1, 1, 1), Augment(rotate=30)
    turned = augment.apply(places, np.arange(200), Key(0))
    x, y = turned[:, :, 7, 15].T  # where the pixel 5 to the right of the centre is read
    torch.testing.assert_close(x.hypot(y), torch.full((200,), 5.0))
    assert 28 < y.atan2(x).rad2deg().abs().max() <= 30
    assert torch.equal(augment.apply(places[:2], np.array([9, 4]), Key(0)), turned[[9, 4]])


def test_it_changes_training_and_needs_images():
    spec, training = {"data": "digits", "rounds": 3}, {"training": {"augment": {"shift": 1}}}
    assert fp.run(spec | training).loss == fp.run(spec | training).loss != fp.run(spec).loss
    with pytest.raises(fp.InputError, match="augment: needs images"):
        fp.run({"data": "breast-cancer"} | training)
