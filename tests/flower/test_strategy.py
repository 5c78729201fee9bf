import copy
import io

import numpy as np
import pytest
import torch
from fake_grid import Nodes, accuracy, answer, digits, learner, linear
from flwr.app import Array, ArrayRecord, Context, Error, Message, RecordDict
from flwr.server.superlink.linkstate.utils import create_message_error_unavailable_res_message
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import fedproof as fp
from fedproof.flower import RelayStrategy, RobustStrategy, attack_mod, poisoned
from fedproof.runs.setup import set_up

KNOWN = {"model": linear(), "trusted": digits(7)}


def start(nodes, rounds=6, kind=RobustStrategy, initial=None, **keywords):
    grid, strategy = (
        nodes if isinstance(nodes, Nodes) else Nodes(nodes),
        kind(**{"out": False, "fraction_evaluate": 0} | keywords),
    )
    return strategy.start(grid, ArrayRecord(initial or linear().state_dict()), rounds)


def honest(count=7):
    return [learner(*digits(part)) for part in range(count)]


def with_a_poisoner():
    return [learner(*poisoned("label-flip", digits(0), classes=10)), *honest()[1:]]


def silent(message):
    return []


@pytest.mark.parametrize("rule", ["robust", "mean", "krum", "centered-clipping", "flame", ["bucketing", "median"]])
@pytest.mark.parametrize("arrange", [list, lambda replies: replies[::-1]])
def test_the_same_replies_give_the_simulators_model(small, rule, arrange):
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 10))
    setup = set_up(fp.Experiment(**small | {"model": module, "rounds": 3, "rule": rule, "seed": 4, "attacks": "noise"}))
    layout, sent, federation = setup.engine.layout, [], setup.federation

    def state_dict(weights):
        layout.write(weights, twin := copy.deepcopy(module))
        return twin.state_dict()

    for turn in setup.experiment.topology.play(federation, setup.start):
        changes = map(type(turn.model), turn.exchange.updates.matrix, turn.exchange.buffers.matrix)
        sent.append(
            {
                int(n): state_dict(turn.exchange.sent + c)
                for n, c in zip(turn.exchange.updates.ids, changes, strict=True)
            }
        )

    def node(message):
        return [
            answer(message, sent[message.content["config"]["server-round"] - 1][message.metadata.dst_node_id - 100])
        ]

    sizes = dict(enumerate(federation.sizes.tolist(), 100))
    found = start(
        Nodes([node] * 15, arrange), 3, initial=module.state_dict(), rule=rule, model=module, seed=4, sizes=sizes
    )
    torch.testing.assert_close(
        dict(found.arrays.to_torch_state_dict()), dict(state_dict(turn.model)), atol=2e-5, rtol=0
    )


def test_without_a_seed_the_order_of_replies_changes_no_bit():
    found = [start(Nodes(honest(), order), 2, rule=["bucketing", "median"]) for order in (list, lambda r: r[::-1])]
    assert found[0].arrays["weight"].data == found[1].arrays["weight"].data


def stored(values):
    np.save(buffer := io.BytesIO(), values, allow_pickle=True)
    return buffer.getvalue()


GOOD = {"w": np.ones((2, 3), np.float32), "norm.running_var": np.ones(2, np.float16), "count": np.array(0)}
VALUES = st.sampled_from([0, 1, -9, 6e4, 3e38, np.nan, np.inf, -np.inf])
CONTENT = st.one_of(
    st.binary(max_size=200),
    st.sampled_from([np.ones(7), np.ones((3, 2), np.float32), np.array([None]), np.ones(9999), np.array("a")]).map(
        stored
    ),
    st.integers(0, 150).map(lambda cut: stored(GOOD["w"])[:cut]),
    st.just(stored(GOOD["w"]).replace(b"(2, 3), }" + b" " * 11, b"(999999999999, 3), }")),
)


@st.composite
def hostile(draw):
    with np.errstate(all="ignore"):
        arrays = {
            name: Array(np.full_like(values, np.float64(draw(VALUES))[()], float).astype(values.dtype))
            for name, values in GOOD.items()
        }
    for name in draw(st.lists(st.sampled_from([*GOOD, "<other>"]), max_size=1)):
        arrays[name] = Array("float32", (2, 3), draw(st.sampled_from(["numpy.ndarray", "?"])), draw(CONTENT))
    metrics = draw(
        st.dictionaries(st.sampled_from(["loss", "num-examples"]), VALUES | st.just(10**400) | st.lists(st.floats()))
    )
    replies = {
        "arrays": lambda message: answer(message, ArrayRecord(arrays), **metrics),
        "nothing": lambda message: Message(RecordDict(), reply_to=message),
        "error": lambda message: Message(Error(1, "\x1b[2J" * 500), reply_to=message),
    }
    kinds = draw(st.lists(st.sampled_from(["arrays", "arrays", *replies]), max_size=2))
    return lambda message: [replies[kind](message) for kind in kinds]


@given(
    st.lists(hostile(), min_size=5, max_size=7),
    st.integers(0, 9),
    st.sampled_from(["robust", "mean", "krum", "foolsgold"]),
)
def test_no_reply_crashes_a_round_or_makes_the_model_non_finite(tmp_path_factory, bad, good, rule):
    nodes = (
        bad + [lambda message: [answer(message, {name: Array(values) for name, values in GOOD.items()}, loss=1)]] * good
    )
    out = tmp_path_factory.mktemp("hostile")
    result = start(
        nodes,
        2,
        initial={name: Array(values) for name, values in GOOD.items()},
        rule=rule,
        fraction_evaluate=1,
        out=out,
    )
    assert all(np.isfinite(array.numpy()).all() for array in result.arrays.values())
    assert result.arrays["norm.running_var"].numpy().min() >= 0
    if good > len(bad):
        assert result.train_metrics_clientapp[2]["loss"] == result.evaluate_metrics_clientapp[2]["loss"] == 1
    assert "\x1b" not in repr(fp.load(out)) and len(fp.diagnose(out).clients) == len(nodes)


def test_a_claimed_count_buys_nothing_and_a_declared_one_does():
    def node(value, **metrics):
        return lambda message: [answer(message, {"w": torch.full((1,), value)}, **metrics)]

    nodes, options = (
        [node(0.0), node(0.0), node(3.0, **{"num-examples": 10**9})],
        {"initial": {"w": torch.zeros(1)}, "rule": "mean"},
    )
    assert start(nodes, 1, **options).arrays["w"].numpy() == 1
    assert start(nodes, 1, **options, sizes={"n00": 1, "n01": 1, 102: 4}).arrays["w"].numpy() == 2


def test_silence_never_lowers_f_and_too_few_replies_leave_the_model(tmp_path):
    result = start([*honest(4), silent, silent, silent], 1, rule="median", f=2, out=tmp_path)
    assert not result.arrays["weight"].numpy().any() and fp.load(tmp_path).rounds_skipped == 1
    assert [incident.node for incident in fp.load(tmp_path).incidents] == ["n04", "n05", "n06"]


@pytest.mark.parametrize("rule", ["robust", "fltrust", ["lfr", "mean"]])
def test_a_poisoner_is_withstood_and_named_while_the_federation_is_live(rule, tmp_path, cli):
    live, nodes = [], with_a_poisoner()
    nodes[1] = lambda message, own=nodes[1]: live.append(cli("diagnose", "out", "--json")) or own(message)
    assert accuracy(start(nodes, 8, rule=rule, out=tmp_path / "out", **KNOWN).arrays) > 0.85
    assert [client["verdict"] for client in live[-1].json["clients"]] == ["suspect"] + ["ok"] * 6
    assert cli("report", "out").status == 0 and not (tmp_path / "out" / "updates").exists()
    assert not (tmp_path / "out" / "earlier").exists()


def test_a_restarted_server_goes_on_with_the_rules_state(tmp_path):
    options = KNOWN | {"rule": "centered-clipping", "keep_updates": True}
    whole = start(with_a_poisoner(), 6, **options, out=tmp_path / "whole")
    start(with_a_poisoner(), 3, **options, out=tmp_path / "halves")
    grid = Nodes(with_a_poisoner())
    rest = start(grid, 6, **options, out=tmp_path / "halves")
    assert rest.arrays["weight"].data == whole.arrays["weight"].data and len(grid.asked) == 3
    assert list(rest.train_metrics_clientapp) == [4, 5, 6] and len(list(tmp_path.glob("halves/updates/*/*"))) == 42
    assert fp.load(tmp_path / "halves").to_dict() == fp.load(tmp_path / "whole").to_dict()
    with pytest.raises(fp.InputError, match="another model or rule"):
        start(honest(), rule="median", out=tmp_path / "halves")


def test_a_node_that_joins_late_is_judged_too(tmp_path):
    grid = Nodes(honest(5))
    first = grid.nodes[100]
    grid.nodes[100] = lambda message: grid.nodes.update({106: with_a_poisoner()[0]}) or first(message)
    start(grid, 8, out=tmp_path, **KNOWN)
    assert [client.id for client in fp.diagnose(tmp_path).clients if client.verdict == "suspect"] == ["n06"]


def test_a_suspect_is_quarantined(tmp_path):
    start(grid := Nodes(with_a_poisoner()), 8, quarantine=True, out=tmp_path, **KNOWN)
    assert sorted(grid.asked[-1]) == [1, 2, 3, 4, 5, 6] and fp.load(tmp_path).nodes[0].quarantined


def test_shadow_rules_change_nothing_and_say_whom_they_would_turn_down(tmp_path):
    shadowed = start(with_a_poisoner(), rule="mean", shadow=["multi-krum", "fltrust"], out=tmp_path, **KNOWN)
    assert shadowed.arrays["weight"].data == start(with_a_poisoner(), rule="mean").arrays["weight"].data
    poisoner, *others = fp.load(tmp_path).nodes
    assert (
        poisoner.turned_down == {"multi-krum": 1, "fltrust": 1}
        and sum(n.turned_down["multi-krum"] for n in others) <= 1.01
    )


def test_upsampling_asks_the_holder_of_a_class_more_often():
    nodes = [learner(x[y != 0], y[y != 0]) for x, y in map(digits, range(7))] + [learner(*digits(0, 3))]
    selection = {"name": "upsampling", "target": 0, "after": 8, "favoured": 1, "factor": 5}
    start(grid := Nodes(nodes), 40, rule="mean", fraction_train=0.25, selection=selection, seed=0, **KNOWN)
    assert np.bincount(np.ravel(grid.asked[20:])).argmax() == 7 and np.equal(grid.asked[20:], 7).sum() >= 13


def test_a_relay_skips_the_lost_and_shows_a_nodes_error(tmp_path):
    nodes = [
        *honest(2),
        silent,
        lambda message: [Message(Error(2, "Traceback ...\nOSError: no such file"), reply_to=message)],
    ]
    result = start(grid := Nodes(nodes), 4, RelayStrategy, order=["n03", 101], out=tmp_path)
    assert grid.asked[:4] == [[3], [1], [0], [2]] and accuracy(result.arrays) > 0.85
    assert "OSError: no such file" in repr(fp.load(tmp_path)) and "did not reply" in repr(fp.load(tmp_path))


@pytest.mark.parametrize("attack", [{"name": "sign-flip", "scale": 9}, "mpaf", "noise", {"name": "ipm", "epsilon": 9}])
def test_a_mod_mounts_an_attack_that_the_default_rule_withstands(attack):
    def rehearsing():
        mod, own, context = attack_mod(attack), honest()[0], Context(1, 100, {}, RecordDict(), {})
        return [lambda message: [mod(message, context, lambda sent, _: own(sent)[0])], *honest()[1:]]

    assert accuracy(start(rehearsing(), rule="mean").arrays) < 0.7 < 0.8 < accuracy(start(rehearsing()).arrays)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: attack_mod("alie"), "from one attacker"),
        (lambda: attack_mod("label-flip"), "poisoned"),
        (lambda: RobustStrategy("fltrust"), "needs `trusted`"),
        (lambda: RobustStrategy(quarantin=True), "did you mean 'quarantine'"),
        (lambda: RobustStrategy().configure_fit(1, None, None), "secure aggregation hides single updates"),
        (lambda: RelayStrategy(rule="median"), "only defence is `clip`"),
        (lambda: start(honest(), model=nn.Linear(3, 2)), "should match the arrays"),
    ],
)
def test_what_cannot_work_is_refused_with_its_reason(make, message):
    with pytest.raises(fp.InputError, match=message):
        make()


def test_frozen_and_tied_weights_are_the_servers_own():
    module = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    module[1].weight, before = module[0].weight, module[0].bias.requires_grad_(False).clone()
    lying = {name: torch.full_like(value, place) for place, (name, value) in enumerate(module.state_dict().items(), 1)}
    found = start([lambda message: [answer(message, lying)]] * 3, 1, initial=module.state_dict(), model=module)
    found = found.arrays.to_torch_state_dict()
    assert torch.equal(found["0.bias"], before) and torch.equal(found["1.weight"], found["0.weight"])


def test_a_proxy_audit_says_so_and_prints_lines_that_deploy_it(small):
    partition = {
        "name": "proxy",
        "sizes": dict(zip("abcde", [4000, 2000, 1000, 500, 500], strict=True)),
        "prevalences": {"a": 0.8, "e": 0.1},
    }
    spec = small | {"data": "breast-cancer", "partition": partition}
    population = set_up(fp.Experiment(**spec)).population
    assert population.holdings.sizes / population.holdings.sizes[0] == pytest.approx(
        [1, 0.5, 0.25, 0.125, 0.125], abs=0.02
    )
    assert [population.held_by(n).y.double().mean().item() for n in (0, 4)] == pytest.approx([0.8, 0.1], abs=0.04)
    plan = {"rules": [["clip", {"name": "multi-krum", "m": 3}]], "attacks": "sign-flip", "seeds": 1, "breakdown": False}
    audit, names = fp.audit(spec | {"audit": plan}), {"model": linear()}
    assert "On a proxy" in repr(audit) and audit.deploy in repr(audit)
    assert "'lr': 1.0" in audit.deploy
    exec(audit.deploy, names)
    assert names["strategy"].settings.defence.caption() == "clip+multi-krum(f=1, m=3)"


def test_the_links_notice_of_a_lost_node_is_no_stranger(tmp_path):
    def lost(message):
        return [create_message_error_unavailable_res_message(message.metadata, "node_unavail")]

    start([*honest(6), lost], 1, out=tmp_path)
    assert [(each.node, each.problem) for each in fp.load(tmp_path).incidents] == [("n06", "it did not reply in time")]


def test_a_restart_may_lower_f_add_trusted_data_and_end_a_quarantine(tmp_path):
    start(with_a_poisoner(), 1, f=3, out=tmp_path)
    start(with_a_poisoner(), 9, f=1, quarantine=True, out=tmp_path, **KNOWN)
    assert fp.load(tmp_path).f == 1 and fp.load(tmp_path).nodes[0].quarantined
    start(grid := Nodes(with_a_poisoner()), 10, out=tmp_path)
    assert len(grid.asked[0]) == 7


def test_the_defaults_train_when_few_are_sampled_or_many_leave():
    assert accuracy(start(honest(), fraction_train=0.2).arrays) > 0.8
    grid = Nodes(honest() + honest(4))

    def leave(number, arrays):
        grid.nodes = dict(list(grid.nodes.items())[: 6 if number else 11])

    strategy = RobustStrategy(out=False, fraction_evaluate=0)
    assert accuracy(strategy.start(grid, ArrayRecord(linear().state_dict()), 6, evaluate_fn=leave).arrays) > 0.88
