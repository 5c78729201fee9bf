import numpy as np
import pytest
import torch

import fedproof as fp
from fedproof.runs.setup import set_up


def clean_and_poisoned(spec, client=0, round_number=1):
    federation = set_up(fp.Experiment(**spec)).federation
    rows = federation.clients.holdings[client]
    return federation.clients.gather(rows, []), federation.clients.gather(
        rows, federation.adversary.overlays(round_number)
    )


@pytest.mark.parametrize(
    ("attacks", "labels"),
    [
        ([{"name": "label-flip"}], "9876543210"),
        ([{"name": "label-flip", "source": 3, "target": 8}], "0128456789"),
        ([{"name": "label-swap", "classes": [1, 7]}, {"name": "label-swap", "classes": ["0", "8"]}], "8723456109"),
        ([{"name": "label-flip", "rounds": [2, 3]}], "0123456789"),
    ],
)
def test_labels_change_as_stated_and_only_at_attackers(path, small, attacks, labels):
    spec = small | {"attacks": [attack | {"clients": [0]} for attack in attacks]}
    clean, poisoned = clean_and_poisoned(spec)
    assert poisoned.y.tolist() == [int(labels[label]) for label in clean.y]
    assert torch.equal(*(examples.y for examples in clean_and_poisoned(spec, client=1)))


def test_a_share_of_the_data_is_poisoned(small):
    clean, poisoned = clean_and_poisoned(small | {"attacks": {"name": "label-flip", "clients": [0], "share": 0.25}})
    assert (clean.y != poisoned.y).sum() == round(len(clean) / 4)


def test_fgsm_stays_within_epsilon_and_fools_a_model_that_it_never_saw(small):
    clean, poisoned = clean_and_poisoned(small | {"attacks": {"name": "fgsm", "clients": [0, 1, 2], "epsilon": 0.2}})
    assert (poisoned.x - clean.x).abs().max() == pytest.approx(0.2) and 0 <= poisoned.x.min() <= poisoned.x.max() <= 1
    honest, labels = fp.run(small), clean.y.numpy().astype(str)
    assert np.mean(honest.predict(clean.x) == labels) > 0.85 > 0.5 > np.mean(honest.predict(poisoned.x) == labels)
