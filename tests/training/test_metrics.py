import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics as sk

from napari_histograph.evaluation.bootstrap import resample
from napari_histograph.progress import Progress
from napari_histograph.training.metrics import Calls, class_key, measure, score
from napari_histograph.training.task import Classification


def guesses(seed, classes, count=60):
    """Coarse probabilities, so that there are ties."""
    random = np.random.default_rng(seed)
    labels = np.resize(np.arange(classes), count)
    chances = random.integers(1, 5, (count, classes)) + 2.0 * np.eye(classes)[labels]
    chances /= chances.sum(axis=1, keepdims=True)
    return Calls.of(labels, chances, chances.argmax(axis=1)), random.integers(1, 4, count)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_every_metric_agrees_with_scikit_learn(seed, classes):
    found, weights = guesses(seed, classes)
    ours = {name: value[0] for name, value in measure(found, weights[None], normal=0).items()}
    pair, options = (found.labels, found.calls), {"sample_weight": weights}
    hot = np.eye(classes)[found.labels]
    theirs = {
        "accuracy": sk.accuracy_score(*pair, **options),
        "class_accuracy": sk.balanced_accuracy_score(*pair, **options),
        "auc": sk.roc_auc_score(hot, found.probabilities, **options),
        "sensitivity": sk.recall_score(*(side != 0 for side in pair), **options),
        "specificity": sk.recall_score(*(side == 0 for side in pair), **options),
        "brier": sk.mean_squared_error(hot, found.probabilities, **options) * classes / 2,
    }
    for average in ("macro", "micro", None):
        three = sk.precision_recall_fscore_support(
            *pair, average=average, zero_division=0, **options
        )
        for name, value in zip(("precision", "recall", "f1"), three, strict=False):
            theirs |= {f"{average}_{name}": value} if average else {class_key(name, 1): value[1]}
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs)
    assert (found.confusion() == sk.confusion_matrix(*pair)).all()


def test_scores_worked_by_hand():
    chances = [[0.95, 0.05], [0.85, 0.15], [0.35, 0.65], [0.38, 0.62]]
    calls = Calls.of([0, 0, 0, 1], chances, [0, 0, 1, 1], ["a", "a", "b", "c"])
    found = score(calls)
    assert (found.patient_accuracy, found.class_accuracy) == pytest.approx((2 / 3, 5 / 6))
    assert (found.accuracy, found.confusion, found.patients) == (0.75, [[2, 1], [0, 1]], 3)
    assert (found.macro_f1, found.auc) == pytest.approx(((4 / 5 + 2 / 3) / 2, 2 / 3))
    error = measure(calls, np.ones((1, 4)))["calibration_error"]
    assert error == pytest.approx((0.05 + 0.15 + (0.65 + 0.62 - 1)) / 4)


def drawn(right, copies=1, runs=1):
    """A patient for each of `right`, with several slides that are all called alike."""
    groups = np.repeat(np.arange(len(right)), copies)
    labels = groups % 2
    calls = np.where(np.array(right)[groups], labels, 1 - labels)
    run = np.arange(len(groups)), Calls.of(labels, np.eye(2)[calls], calls)
    return resample([run] * runs, groups, None, Progress())


def test_the_interval_is_the_binomial_one_of_patients_however_many_slides_or_runs():
    right = np.arange(200) < 140
    alone = drawn(right).estimates()["accuracy"]
    assert (alone.low, alone.high) == pytest.approx(binomtest(140, 200).proportion_ci(), abs=0.01)
    assert vars(drawn(right, copies=9, runs=3).estimates()["accuracy"]) == pytest.approx(
        vars(alone)
    )


def test_pairing_shows_a_difference_that_the_two_intervals_hide():
    better, worse = (drawn(np.arange(200) < count) for count in (150, 140))
    assert better.estimates()["accuracy"].low < worse.estimates()["accuracy"].value
    lead = (better - worse).estimates()["accuracy"]
    assert (lead.value, lead.low, lead.high) == pytest.approx((0.05, 0.02, 0.08), abs=0.006)


def test_one_patient_or_one_class_gives_no_interval_and_no_auc():
    found = drawn([True], copies=3).estimates()
    assert (found["accuracy"].value, found["accuracy"].low) == (1, None)
    assert "auc" not in found


def temperature(logits, labels, patients=None):
    slides = range(len(labels))
    task = Classification("abc"[: logits.shape[1]], labels.tolist(), patients or slides)
    return task.calibrate(lambda t: logits / t, slides, slides).temperature


def test_calibration_undoes_a_known_overconfidence():
    random = torch.Generator().manual_seed(0)
    logits = torch.randn(20_000, 3, generator=random)
    labels = torch.multinomial(logits.softmax(dim=1), 1, generator=random)[:, 0]
    assert temperature(4 * logits, labels) == pytest.approx(4, rel=0.05)


def test_one_patients_many_slides_do_not_set_the_temperature():
    """Three patients of each class in four are called right, one of them on a hundred slides."""
    patients = [*range(8), *[7] * 99]
    labels = torch.tensor(patients) % 2
    logits = torch.eye(2)[torch.where(torch.tensor(patients) < 2, 1 - labels, labels)]
    calibrated = (logits / temperature(logits, labels, patients)).softmax(dim=1)
    assert calibrated[-1, 1] == pytest.approx(0.75, abs=0.01)


def test_eight_slides_all_called_right_earn_nine_chances_in_ten():
    labels = torch.arange(8) % 2
    logits = 30 * torch.eye(2)[labels]
    calibrated = (logits / temperature(logits, labels)).softmax(dim=1)
    assert calibrated[0, 0] == pytest.approx(0.9, abs=1e-3)


def test_a_rare_class_does_not_move_the_temperature():
    """Classes at -1 and 1 with unit spread have the balanced logit 2x, however rare either is."""
    labels = (torch.arange(40_000) % 20 == 0).long()
    values = torch.randn(40_000, generator=torch.Generator().manual_seed(0)) + 2 * labels - 1
    logits = torch.stack([-values, values], dim=1)
    assert temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)
