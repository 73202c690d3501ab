import numpy as np

from cares.policy.shift import WINDOW, has_shifted


def frames(ranks):
    return [(str(number), rank) for number, rank in enumerate(ranks)]


def test_an_unchanged_source_stays_quiet():
    assert not has_shifted(frames(np.random.default_rng(0).random(100 * WINDOW)))


def test_a_long_quiet_record_does_not_hide_a_shift():
    random = np.random.default_rng(0)
    assert has_shifted(frames([*random.random(WINDOW - 30), *random.uniform(0.8, 1, 30)]))


def test_it_takes_three_patients_however_many_frames_each_has():
    assert not has_shifted([("a", 1), ("b", 1)] * 50)
    assert has_shifted([("a", 1), ("b", 1), ("c", 1)] * 50)


def test_a_source_whose_frames_are_never_close_to_the_labelled_ones_has_shifted():
    assert has_shifted(frames(np.random.default_rng(0).uniform(0.4, 0.97, 60)))


def test_a_few_patients_with_many_middling_frames_are_no_shift():
    assert not has_shifted([(patient, 0.6) for patient in "abcdefgh" for _ in range(25)])
