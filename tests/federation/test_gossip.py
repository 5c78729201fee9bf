import copy

import definitions
import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import fedproof as fp
from fedproof.runs.setup import set_up

WHOLE_BATCHES = {
    "data": "breast-cancer", "model": {"name": "mlp", "hidden": 5}, "rounds": 4, "partition": {"clients": 6},
    "training": {"batch": 1000, "steps": 2}, "device": "cpu",
}  # fmt: skip
DIRECTED = nx.DiGraph([(1, 0), (2, 0), (3, 0), (0, 1), (2, 1), (0, 2), (4, 2), (0, 3), (1, 3), (0, 4), (3, 4)])


def gossip(**keys):
    return {"topology": {"name": "gossip", **keys}}


def played(spec):
    setup = set_up(fp.Experiment(**spec))
    *_, last = setup.experiment.topology.play(setup.federation, setup.start)
    return last.model.parameters


def two_norms(rows):
    return np.vstack([definitions.clipped(rows[:1], 0.05), definitions.clipped(rows[1:], 0.01)]).mean(axis=0)


RULES = {
    "mean": ({"name": "mean", "weights": "equal"}, lambda rows: rows.mean(axis=0)),
    "median": ("median", lambda rows: np.median(rows, axis=0)),
    "two norms": ({"name": "two-norm-clip", "own": 0.05, "neighbours": 0.01}, two_norms),
}


@pytest.mark.parametrize("shares", ["before", "after"])
@pytest.mark.parametrize("name", RULES)
def test_gossip_equals_its_formula_on_a_directed_graph_with_an_isolated_node(path, name, shares):
    rule, combine = RULES[name]
    setup = set_up(fp.Experiment(**WHOLE_BATCHES))
    module, models = copy.deepcopy(setup.module).double(), np.tile(setup.start.parameters.double().numpy(), (6, 1))
    for _ in range(4):
        trained = models.copy()
        for node, data in enumerate(map(setup.population.held_by, range(6))):
            for _ in range(2):
                vector_to_parameters(torch.tensor(trained[node]), module.parameters())
                gradients = torch.autograd.grad(F.cross_entropy(module(data.x.double()), data.y), module.parameters())
                trained[node] -= 0.1 * parameters_to_vector(gradients).numpy()
        sent = models if shares == "before" else trained
        seen = [np.vstack([trained[v], sent[list(DIRECTED.pred[v])]]) - models[v] for v in range(5)]
        models = np.vstack([models[:5] + [combine(rows) for rows in seen], trained[5]])
    found = played(WHOLE_BATCHES | gossip(graph=DIRECTED, shares=shares) | {"rule": rule})
    np.testing.assert_allclose(found, models, atol=1e-5)


def test_a_complete_graph_that_shares_trained_models_is_fedavg(small):
    peers = fp.run(small | gossip(graph="complete", shares="after"))
    torch.testing.assert_close(peers.state_dict, fp.run(small).state_dict)


@pytest.mark.parametrize("rule", ["mean", "median", "fltrust"])
@pytest.mark.parametrize("attack", ["non-finite", "fang-trim", "replay", "random-drop", "targeted-drop"])
def test_any_rule_meets_any_attack(small, rule, attack):
    spec = small | gossip(graph={"name": "watts-strogatz", "degree": 8}) | {"rule": rule, "attacks": attack}
    result = fp.run(spec | {"training": {"lr": 1.0, "steps": 5}})
    assert result.status == "finished" and result.accuracy > 0.3
    assert (result.updates_dropped > 0, result.updates_lost > 0) == (attack == "non-finite", "drop" in attack)


def test_each_peer_has_its_own_state_and_knows_its_own_row(small):
    class Solitary(fp.rules.Rule):
        def combine(self, updates, server):
            assert server.state.setdefault("me", updates.ids[server.own]) == updates.ids[server.own]
            return updates.matrix[server.own]

    torch.testing.assert_close(played(small | gossip() | {"rule": Solitary()}), played(small | {"topology": "solo"}))


def test_failures_act_on_the_communication_graph():
    def run(**keys):
        return played(WHOLE_BATCHES | gossip(**keys))

    ring, halves = nx.cycle_graph(6), nx.disjoint_union(nx.complete_graph(3), nx.complete_graph(3))
    assert torch.equal(run(graph="complete", failures={"split": [0, 1, 2]}), run(graph=halves))
    assert torch.equal(run(graph="complete", links=halves), run(graph=halves))
    assert torch.equal(run(graph="complete", links=ring), run(graph="complete"))
    severed = run(graph="complete", links=ring, failures={"crashed": [0, 3]})
    assert torch.equal(severed[[1, 2, 4, 5]], run(graph=[(1, 2), (4, 5)])[[1, 2, 4, 5]])
    assert torch.equal(severed[0], set_up(fp.Experiment(**WHOLE_BATCHES)).start.parameters)


def test_links_fail_at_their_rate_and_a_disconnected_graph_is_reported(small):
    result = fp.run(small | gossip(graph="complete", failures={"links": 0.25}))
    assert result.updates_lost / (30 * 15 * 14) == pytest.approx(0.25, abs=0.03)
    assert "falls into 14 parts" in repr(fp.run(small | gossip(graph=[(0, 1)])))


@pytest.mark.parametrize(
    ("placement", "measure"),
    [
        ("degree", nx.degree),
        ("network-size", nx.effective_size),
        ("pagerank", nx.pagerank),
        ("clustering", nx.clustering),
    ],
)
def test_placement_takes_the_top_peers(small, placement, measure):
    graph = nx.barabasi_albert_graph(15, 3, seed=1)
    spec = (
        small | gossip(graph=graph) | {"rounds": 1, "attacks": {"name": "noise", "clients": 3, "placement": placement}}
    )
    scores = dict(measure(graph))
    assert sorted(scores[node] for node in fp.run(spec).attackers) == pytest.approx(sorted(scores.values())[-3:])
    assert len(fp.run(spec | {"attacks": spec["attacks"] | {"view": 0.2}}).attackers) == 3


@pytest.mark.parametrize(
    "text", ["0 1\n1 2\n", "source,target\r\n0,1\r\n\r\n1,2\r\n", "# ring\n0;1\n1\t2", "0 1 {}\n1 2 {}\n"]
)
def test_an_edge_list_file(small, tmp_path, text):
    (tmp_path / "edges.txt").write_text(text)
    edges = set_up(fp.Experiment(**small | gossip(graph={"path": tmp_path / "edges.txt"}))).cast.edges
    assert edges.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]


@pytest.mark.parametrize("graph", ["watts-strogatz", "erdos-renyi", "barabasi-albert", "ring"])
def test_generated_graphs_follow_the_seed(small, graph):
    first, again = (fp.run(small | gossip(graph=graph) | {"rounds": 3}) for _ in range(2))
    assert first.loss == again.loss < first.curve[0].loss


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (gossip(graph="ring") | {"rule": "krum"}, "but n = 3"),
        (gossip(graph=[(0, 15)]), "there is no client 15"),
        (gossip(graph={"name": "barabasi-albert", "m": 15}), "can't be built on 15 clients"),
        ({"rule": "two-norm-clip"}, "is for peers"),
    ],
)
def test_mistakes_are_named(small, changes, message):
    with pytest.raises(fp.InputError, match=message):
        fp.run(small | changes)


def test_a_peer_with_too_few_neighbours_for_the_rule_trains_alone():
    chain = played(WHOLE_BATCHES | gossip(graph=nx.path_graph(6)) | {"rule": "median"})
    alone = played(WHOLE_BATCHES | {"topology": "solo"})
    torch.testing.assert_close(chain[[0, 5]], alone[[0, 5]])
    assert not torch.allclose(chain[2], alone[2], atol=1e-3)


def test_a_crashed_peer_is_neither_scored_nor_saved():
    spec = {"data": "digits", "model": "linear", "rounds": 60, "training": {"lr": 0.5}}
    result, test = fp.run(spec | gossip(failures={"crashed": [0]})), fp.data.Digits().load().test
    assert np.mean(np.array(result.predict(test.x), int) == test.y.numpy()) == pytest.approx(result.accuracy, abs=0.03)


def test_an_edge_list_from_numpy_is_read_and_a_bad_first_edge_is_no_header(tmp_path):
    np.savetxt(path := tmp_path / "edges.txt", list(nx.cycle_graph(6).edges))
    spec = WHOLE_BATCHES | gossip(graph={"path": path})
    assert torch.equal(played(spec), played(WHOLE_BATCHES | gossip(graph="ring")))
    path.write_text("6,1\n0,1\n")
    with pytest.raises(fp.InputError, match="there is no client '6'"):
        played(spec)
