"""Worlds whose cause is known get the right sentence, and no other world gets a claim."""

import runpy
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

from cgr import CgrError
from cgr.metrics import CAUSES, attribute, gain_by_flag, summarize

simulate = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "coverage.py"))["world"]


@cache
def world(*causes, items=400):
    return simulate(0, list(causes), items)


@pytest.mark.parametrize(
    "causes",
    [
        ("voting",),
        ("leak", "plain"),
        ("computation", "plain"),
        ("reasoning",),
        ("format",),
        ("structure",),
        ("hints",),
        ("control_flow",),
    ],
)
def test_a_gain_with_one_cause_is_explained_by_it(causes):
    found = attribute(*world(*causes))
    assert (found.verdict, found.causes, found.missing) == ("explained", causes[:1], ())
    assert f"explained by {CAUSES[causes[0]]}, within a margin of 5 points" in found.sentence
    assert found.parts["gain"].sum() == pytest.approx(found.contrasts.set_index("contrast")["gain"]["all pairs"])


@pytest.mark.parametrize("causes", [("leak", "computation"), ("voting", "leak")])
def test_mixed_causes_each_get_a_part_and_none_explains(causes):
    found = attribute(*world(*causes))
    assert (found.verdict, found.causes) == ("partly", causes)
    assert "explained by" not in found.sentence


def test_no_gain_and_a_loss_have_no_cause():
    flat, worse = attribute(*world("plain")), attribute(*world("harm"))
    assert (flat.verdict, flat.causes, worse.verdict, worse.causes) == ("no_gain", (), "loss", ())


@pytest.mark.parametrize("cause", ["plain", "leak"])
def test_a_few_items_tell_nothing(cause):
    found = attribute(*world(cause, items=4))
    assert (found.verdict, found.causes) == ("cannot_tell", ())
    assert "cannot tell" in found.sentence


@pytest.mark.parametrize(
    ("causes", "without"),
    [
        (("voting",), ["cot"]),
        (("voting",), ["null_matcher"]),
        (("leak", "plain"), ["self_consistency"]),
        (("leak", "plain"), ["null_matcher", "hints_only"]),
        (("computation", "plain"), ["null_random", "null_matcher"]),
        (("control_flow",), ["plan"]),
    ],
)
def test_a_missing_control_is_named_and_the_cause_is_not(causes, without):
    results, flags = world(*causes)
    found = attribute(results[~results["condition"].isin(without)], flags)
    assert (found.verdict, found.causes, found.missing) == ("cannot_tell", (), tuple(without))
    assert found.sentence.endswith(f"not run: {', '.join(without)}.")


def test_programs_that_were_not_audited_are_not_unflagged():
    results, flags = world("voting")
    for unseen in (None, flags.assign(audited=False), flags.assign(generator="another")):
        found = attribute(results, unseen)
        assert (found.verdict, found.missing) == ("cannot_tell", ("audit",))
    assert gain_by_flag(results, None).set_index("stratum")["n"][["unflagged", "unaudited"]].tolist() == [0, 1600]


def test_voting_is_not_credited_where_a_leak_would_do_as_well():
    results, flags = world("leak beside voting")
    assert attribute(results, flags).verdict == "cannot_tell"
    assert attribute(results, flags.assign(leak=False)).verdict == "cannot_tell"  # null_matcher finds the leak


def test_a_fallback_counts_only_if_it_lifts_a_solver_that_knows_nothing():
    results, flags = world("hints")
    assert attribute(results, flags.assign(fallback=True)).causes == ()
    results, flags = world("computation", "plain")
    taken = flags.assign(fallback=flags["computed"], computed=False, independent=False)
    assert attribute(results, taken).causes == ("leak",)


def test_controls_run_for_one_solver_support_a_claim_about_it_alone():
    results, flags = world("leak", "plain", items=800)
    channels = results["condition"].isin(["direct", "assisted"])
    found = attribute(results[channels | (results["solver"] == "s0")], flags)
    assert found.causes == ("leak",)
    assert "on the 1,600 of 3,200 items (2 of 4 pairs) that have the controls; there," in found.sentence
    results, flags = world("voting")
    found = attribute(results[(results["condition"] != "cot") | (results["solver"] == "s0")], flags)
    assert found.causes == () and "cot (only in part)" in found.sentence


def test_a_wide_margin_cannot_explain_a_mixed_gain():
    results, flags = world("leak", "computation")
    assert attribute(results, flags, margin=60).verdict == "partly"
    with pytest.raises(CgrError, match="margin"):
        attribute(results, flags, margin=0)


def test_contrasts_start_with_the_papers_gain_whatever_the_row_order():
    results, flags = world("leak", "plain")
    found, shuffled = attribute(results, flags), attribute(results.sample(frac=1, random_state=0), flags[::-1])
    assert found.sentence == shuffled.sentence
    pd.testing.assert_frame_equal(found.contrasts, shuffled.contrasts, check_exact=True)
    table = found.contrasts.set_index("contrast")
    assert table["gain"]["paper's gain"] == pytest.approx(summarize(results).gain)
    assert table["low"]["unflagged programs"] < 0 < table["low"]["over self_consistency"]


def test_a_control_that_is_mostly_cut_off_refutes_nothing():
    results, flags = world("leak", "plain")
    cut = results["condition"] == "self_consistency"
    results = results.assign(outcome=results["outcome"].mask(cut, "truncated"), correct=results["correct"] & ~cut)
    found = attribute(results, flags)
    assert (found.verdict, found.causes) == ("cannot_tell", ())
    assert "self_consistency (mostly cut off)" in found.sentence
