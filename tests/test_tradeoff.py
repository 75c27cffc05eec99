"""Detection delay and false alarms, and what they cost in battery life."""

import numpy as np
import pytest

import deltalab as dl
from deltalab import builder as b
from deltalab.examples import circuit
from deltalab.plots import tradeoff, unpadding
from deltalab.plots.study_detection import Track
from deltalab.plots.study_tradeoff import StrideStudy, Way

TRUTH = np.repeat([0, 1, 2, 0], 200)


def lagging(samples):
    """A model with a window of 20 that is right about the sample so many before its last."""
    return TRUTH[19 - samples : len(TRUTH) - samples].copy()


def test_the_delay_is_the_models_lag_and_half_the_vote_or_stride():
    track = Track(lagging(10), TRUTH, rate=10)
    plain, voted, strided = track.react(1, 0), track.react(1, 2), track.react(8, 0)
    assert (plain.median, plain.worst, plain.missed, plain.false_alarms) == (1, 1, 0, 0)
    assert plain.accuracy == pytest.approx(1 - 30 / 781)
    assert (voted.votes, voted.median) == (21, 2)
    assert (strided.median, strided.worst) == pytest.approx((1.35, 1.7))


def test_a_vote_removes_a_flicker_and_a_missed_change_is_counted():
    decided = lagging(10)
    decided[100:103], decided[decided == 1] = 2, 0
    track = Track(decided, TRUTH, rate=10)
    assert track.react(1, 0).false_alarms == pytest.approx(600 / 781)
    assert track.react(1, 1).false_alarms == 0
    assert track.react(1, 0).missed == pytest.approx(1 / 3)
    assert track.react(5000, 0).missed > 0.5


def test_a_strides_decisions_are_those_of_its_own_plan():
    model, (signal, _) = dl.shipped("watch_pooled"), circuit()
    track = Track.of(model, signal[:3000], np.zeros(3000, int), 50)
    own = dl.run(dl.make_plan(model, 7), signal[:3000]).argmax(axis=1)
    assert np.array_equal(track.reports(7, 0)[127::7], own)


def test_for_the_same_battery_delta_reacts_sooner():
    study = StrideStudy(dl.shipped("watch_same"), *circuit(), spliced=True)
    assert "41 changes of activity, spliced" in repr(study)
    cmsis, delta, unpadded = study.points([8], 0.5)
    assert cmsis.way is Way.CMSIS and cmsis.reaction == delta.reaction
    assert cmsis.days < delta.days < unpadded.days
    rival = study.rival(unpadded, 0.5)
    assert study.point(Way.CMSIS, rival.stride - 1, 0.5).days < unpadded.days <= rival.days
    assert rival.reaction.median > unpadded.reaction.median + 1
    assert "s sooner than CMSIS-NN" in repr(tradeoff.page(study, 8, 0.5))


def test_a_model_of_the_users_own():
    model = b.build([b.conv(4, 3, padding="same"), b.global_mean(), b.dense(3)], window=4)
    signal, labels = (each[:4000] for each in circuit(model))
    study = StrideStudy(model, signal, np.char.add("<b>", labels), device="STM32L073xZ")
    picture, page = tradeoff.view(study, 3000, 1)
    assert picture.png and study.baseline is Way.WINDOW and " none" in repr(study)
    assert "<b>" not in page._repr_html_() and "CMSIS" not in repr(page)
    assert unpadding.columns(dl.unpad(model)).png
    with pytest.raises(dl.Refused, match="never changes"):
        StrideStudy(model, signal, np.zeros(4000, int))
