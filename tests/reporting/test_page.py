"""The report, in a real browser."""

import csv

import numpy as np
import pytest

import fedproof as fp


@pytest.fixture
def visit(browser, tmp_path):
    page, trouble = browser.new_page(), []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url))
    page.on("console", lambda message: trouble.append(message.text))

    def open_report(result):
        result.to_html(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield open_report
    page.close()
    assert not trouble


def test_an_audit_answers_first_and_a_cell_opens_its_details(small, visit):
    plan = {"rules": ["mean", "median", "krum", "bulyan"], "attacks": ["noise", "fang-krum"], "attackers": 4}
    result = fp.audit(small | {"audit": plan})
    page = visit(result)
    assert result.recommended in page.inner_text("h1")
    assert f"{result.baseline:.1%}" in page.inner_text("#answer")
    assert page.locator(".heat").first.locator("tbody tr").last.inner_text().split() == ["bulyan", *["n/a"] * 4]
    assert page.locator("#curves img").count() == 3

    cell = next(cell for cell in result.cells if (cell.rule, cell.attack) == ("krum", "fang-krum"))
    link = page.locator(".heat").first.locator("tr", has_text="krum").locator("a").last
    assert link.inner_text().startswith(f"{100 * cell.accuracy:.1f}")
    link.click()
    detail = page.locator("article:visible")
    assert "rule = krum, attack = fang-krum" in detail.locator("h2").inner_text()
    counts = [int(text or 0) for text in detail.locator(".confusion td").all_inner_texts()[1:]]
    assert np.reshape(counts, (10, 10)).trace() / sum(counts) == pytest.approx(cell.accuracy)
    assert detail.locator(".strip img").count() == 2

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_spec_on_the_page_repeats_the_run(small, visit, tmp_path):
    result = fp.run(small | {"rule": "krum", "attacks": "noise"})
    (tmp_path / "copied.toml").write_text(visit(result).inner_text("#spec pre"))
    assert fp.run(tmp_path / "copied.toml").loss == result.loss


def test_a_sweep_is_plotted_along_each_key(small, visit):
    page = visit(fp.sweep(small | {"sweep": {"rule": ["mean", "krum"], "training.lr": [0.01, 1]}}))
    assert (page.locator(".heat").count(), page.locator("#curves img").count()) == (4, 3)


def test_users_names_stay_text(visit, tmp_path):
    names = ["<script>console.log(1)</script>", "=1+1"]

    def rule(updates):
        return updates.mean(0)

    rule.__name__ = names[1]
    result = fp.run({"data": (np.eye(60), np.array(names * 30)), "rounds": 1, "rule": rule})
    assert visit(result).locator(".bars th").all_inner_texts() == names
    result.to_csv(tmp_path / "metrics.csv")
    assert next(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))["rule"] == "'=1+1"


def test_a_diagnosis_shows_verdicts_and_their_evidence(small, visit):
    swap = {"name": "label-swap", "classes": [1, 7], "clients": [4]}
    page = visit(fp.diagnose(small | {"attacks": swap, "shifts": {"name": "affine", "offset": 1, "clients": [2]}}))
    assert page.inner_text("h1") == "Client 4 is a suspect."
    assert "labels 1 and 7" in page.inner_text("tr.suspect") and page.inner_text("tr.different").startswith("2")
    assert page.locator("#evidence h3").all_inner_texts() == ["Client 4: suspect", "Client 0: ok"]
    assert "can't tell poisoning from experts" in page.inner_text("#results")


def test_harmonizing_shows_each_party_beside_the_alternatives(small, visit):
    page = visit(fp.harmonize(small | {"shifts": {"name": "affine", "offset": 1, "clients": [2]}}))
    assert page.inner_text("h1").startswith("Aligning 2")
    assert page.locator(".heat thead th").all_inner_texts()[3:9] == [
        "before",
        "after",
        "excluded",
        "median",
        "krum",
        "alone",
    ]
    assert page.locator(".heat td.absent").count() == 0


def test_network_attacks_and_peers_get_their_charts(small, visit):
    rare = {"partition": {"name": "rare-class", "clients": 15, "holders": 3}, "attacks": "targeted-drop"}
    page = visit(fp.run(small | rare))
    assert "found 3 of the 3 holders" in page.inner_text("#answer") and "first 3 choices" in page.inner_text("#curves")
    page = visit(fp.sweep(small | rare | {"sweep": {"attacks.drop": [0, 3], "training.lr": [0.5, 1, 2]}}))
    assert page.locator(".heat").nth(1).locator("thead th").all_inner_texts() == ["attacks.drop", "0.5", "1", "2"]
    page = visit(fp.run(small | {"topology": "gossip", "attacks": "backdoor"}))
    assert "for a clean model" in page.inner_text("#answer") and "Squares are attackers" in page.inner_text("#curves")
