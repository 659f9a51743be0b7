import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from drawings import field, glass, write_bags, write_cohort, write_photo
from scipy.special import softmax
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import napari_histograph as hg
from napari_histograph.errors import Cancelled, CohortError, ModelError, SettingsError, StorageError
from napari_histograph.files.cache import Spill
from napari_histograph.methods.pooling.adjacency import Sparse
from napari_histograph.methods.pooling.bags import Bag, BagStore
from napari_histograph.methods.pooling.ensemble import Ensemble, run
from napari_histograph.models.card import read_card
from napari_histograph.models.weights import load_weights
from napari_histograph.progress import Epoch
from napari_histograph.settings import Settings, resolve
from napari_histograph.training.loop import fit
from napari_histograph.training.module import Batch
from napari_histograph.training.split import Split
from napari_histograph.training.task import Classification


def stopping(when):
    progress = hg.Progress()
    return replace(progress, listener=lambda event: when(event) and progress.stop.set())


def test_a_seed_repeats_the_run_whatever_else_draws_random_numbers(bags, tmp_path):
    meddling, options = hg.Progress(lambda _: torch.rand(1)), {"epochs": 2, "validation_share": 0.5}
    first = hg.train(bags, tmp_path / "a", **options, seed=5).card
    again = hg.train(bags, tmp_path / "b", **options, seed=5, progress=meddling).card
    other = hg.train(bags, tmp_path / "c", **options, seed=6).card
    assert first == again
    assert first.checksum != other.checksum


@pytest.mark.slow
def test_the_saved_model_is_the_epoch_of_lowest_validation_loss(cohort, tmp_path):
    scrambled = tmp_path / "labels.csv"
    rows = [f"{path},{'ab'[n % 2]}" for n, path in enumerate(sorted(cohort.rglob("*.tif")))]
    scrambled.write_text("\n".join(["slide,label", *rows]))
    trained = hg.train(scrambled, tmp_path / "m", patience=3, feature_shift=0, ensemble=False)
    losses = [epoch.validation_loss for epoch in trained.card.history]
    assert trained.card.best_epoch == np.argmin(losses) + 1 < len(losses)
    labels = [int(f"{path},b" in rows) for path in trained.validation]
    chances = [hg.classify(trained.folder, path).call.probabilities for path in trained.validation]
    chances = softmax(np.log(chances) * trained.card.temperature, axis=1)
    weights = compute_sample_weight("balanced", labels)
    assert log_loss(labels, chances, sample_weight=weights) == pytest.approx(min(losses), rel=1e-3)


@pytest.mark.slow
def test_training_ends_once_every_slide_is_called_right(cohort, tmp_path):
    history = hg.train(cohort, tmp_path, epochs=200, ensemble=False).card.history
    losses = [epoch.validation_loss for epoch in history]
    assert len(losses) < 30
    assert losses[-1] < losses[-11] < 0.01


def test_class_weights_work_with_one_slide_a_step():
    class Blind:
        """Can learn only the prior: 0.9 with no weights, and 0.5 with them."""

        task, split = Classification("ab", [0] * 36 + [1] * 4, range(40)), Split(range(40))
        network, steps, anneals, dtype = torch.nn.Linear(1, 2), 40, False, torch.float32

        def output_layers(self):
            return [self.network]

        def optimiser(self):
            return torch.optim.SGD(self.network.parameters(), 0.03)

        def batches(self, *_):
            targets, weights = self.task.targets(range(40)), self.task.weights(range(40))
            for one in np.random.default_rng(0).permutation(40)[:, None]:
                yield Batch(self.network(torch.zeros(1, 1)), targets[one], weights[one])

    fit(Blind(), Blind.task, Settings(epochs=20), hg.Progress())
    assert Blind.network.bias.softmax(dim=0).tolist() == pytest.approx([0.5, 0.5], abs=0.08)


def test_stopping_keeps_the_best_model_so_far(bags, tmp_path):
    progress = stopping(lambda event: isinstance(event, Epoch) and event.number == 3)
    stopped = hg.train(
        bags, tmp_path / "a", epochs=50, validation_share=0.5, progress=progress
    ).card
    short = hg.train(bags, tmp_path / "b", epochs=3, validation_share=0.5).card
    assert stopped.checksum == short.checksum
    assert "stopped early" in stopped.caveats[0]


def test_stopping_before_the_first_epoch_leaves_the_old_model(bags, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "m")
    with pytest.raises(Cancelled):
        hg.train(bags, folder, overwrite=True, progress=stopping(lambda e: e.stage == "Training"))
    assert (folder / "model.json").read_text() == (model / "model.json").read_text()


def test_a_model_is_replaced_only_when_asked_and_the_users_notes_stay(bags, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "m")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(StorageError, match="--overwrite"):
        hg.train(bags, folder)
    hg.train(bags, folder, epochs=1, ensemble=False, overwrite=True)
    assert {p.name for p in folder.iterdir()} == {"model.json", "weights.safetensors", "notes.txt"}
    assert json.loads((folder / "model.json").read_text())["settings"]["epochs"] == 1


def test_a_model_names_no_slide_patient_or_path(model, cohort):
    text = (model / "model.json").read_text()
    assert "p1_a" not in text
    assert cohort.name not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        *({"method": name} for name in ("attention", "mean", "max", "rmdl", "gcn-mean", "gcn-max")),
        {"preset": "gastric-he", "learning_rate": 1e-3},
        {"graph": "feature", "linear_start": False, "link_loss": 1, "entropy_loss": 0.1},
        {"graph": "spatial", "depth": 1},
    ],
    ids=str,
)
def test_each_classifier_learns_unseen_slides(bags, tmp_path, options):
    folder = hg.train(bags, tmp_path / "m", epochs=12, ensemble=False, **options).folder
    unseen = write_bags(tmp_path, [0, 1] * 3, seed=1)
    calls = hg.predict(folder, unseen, tmp_path / "out").calls
    assert [call.prediction for call in calls.values()] == ["normal", "tumour"] * 3


def test_an_ensemble_is_validated_on_every_patient_and_calls_by_its_mean(cohort, model, slide):
    card, result = read_card(model), hg.classify(model, slide)
    assert (card.facts.networks, card.scores.slides, card.training_slides) == (5, 20, 20)
    ensemble = Ensemble(card.settings, 512, 2, 5)
    load_weights(ensemble, model, card)
    each = torch.stack(
        [run(network, Bag.of(result, card.settings)).logits.detach() for network in ensemble]
    )
    assert each[:, 1].unique().numel() == 5
    assert result.call.probabilities == pytest.approx(each.mean(dim=0).softmax(dim=0), abs=1e-6)
    assert softmax(result.explanation.evidence.mean(axis=0)) == pytest.approx(
        result.call.probabilities, abs=1e-5
    )


def test_each_class_and_each_of_its_patients_counts_the_same():
    task = Classification("ab", [0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 2, 3])
    assert task.weights(range(6)).tolist() == pytest.approx([0.5] * 3 + [1.5] * 3)


def test_the_srs_preset_trains_on_a_dark_background(tmp_path):
    for number in range(4):
        pixels = np.zeros((900, 900, 3), np.uint8)
        pixels[:450, :450, 1:] = 255 - field(450, tumour=number % 2, seed=number)[..., :2]
        path = write_photo(tmp_path / f"cohort/{'ab'[number % 2]}/{number}.png", pixels)
    folder = hg.train(tmp_path / "cohort", tmp_path / "m", preset="gastric-srs", epochs=1).folder
    result = hg.classify(folder, path)
    assert result.grid.coords.tolist() == [[0, 0], [225, 0], [0, 225], [225, 225]]
    assert (result.grid.size, result.features.provenance.encoding) == (450, "whole")


@pytest.mark.slow
def test_bad_slides_are_left_out_by_name_and_a_rare_class_is_not_scored(cohort, tmp_path):
    folder = shutil.copytree(cohort, tmp_path / "cohort")
    (folder / "normal/p0/broken.tif").write_text("not a slide")
    write_photo(folder / "normal/p0/blank.png", glass())
    write_photo(folder / "rare/p50/one.png", field(seed=50))
    trained = hg.train(folder, tmp_path / "m", epochs=1, ensemble=False, slide_mpp=0.5)
    assert [failure.path.name for failure in trained.failures] == ["broken.tif", "blank.png"]
    assert trained.card.classes == ("normal", "rare", "tumour")
    assert trained.card.caveats[-1].endswith("rare.")


def test_with_one_slide_a_class_there_are_no_scores(tmp_path):
    card = hg.train(write_cohort(tmp_path / "c", patients=2), tmp_path / "m", epochs=2).card
    assert (card.scores, card.best_epoch) == (None, 2)


def test_one_class_or_an_empty_folder_is_refused_before_any_work(tmp_path, empty_cache):
    (tmp_path / "c").mkdir()
    with pytest.raises(CohortError, match="holds no slides"):
        hg.train(tmp_path / "c", tmp_path / "m")
    with pytest.raises(CohortError, match="only one class, tumour"):
        hg.train(write_cohort(tmp_path / "c", 2, ("tumour", "tumour")), tmp_path / "m")
    assert not (tmp_path / "m").exists()
    assert not list(empty_cache.iterdir())


def test_a_diverging_loss_is_reported_and_nothing_is_saved(bags, tmp_path):
    with pytest.raises(ModelError, match="diverged"):
        hg.train(bags, tmp_path / "m", learning_rate=1e20)
    assert not (tmp_path / "m").exists()


def test_bags_past_the_memory_budget_come_back_from_disk(tmp_path):
    bags = [Bag(torch.rand(3, 4), Sparse.from_pairs(torch.tensor([[0, n]]), 3)) for n in (1, 2)]
    store = BagStore(Spill(tmp_path, 1000), torch.device("cpu"), budget=100)
    for bag in bags:
        store.append(bag)
    assert len(list(tmp_path.iterdir())) == 1
    for index, bag in enumerate(bags):
        assert torch.equal(
            store[index].adjacency.matrix @ store[index].features,
            bag.adjacency.matrix @ bag.features,
        )


def test_options_win_over_the_config_file_and_that_over_its_preset(tmp_path):
    config = tmp_path / "c.toml"
    config.write_text('preset = "gastric-srs"\nepochs = 7\nseed = 1\n')
    found = resolve(Settings, config, seed=2, epochs=None)
    assert (found.patch_size, found.epochs, found.seed) == (450, 7, 2)
    config.write_text("epoks = 7")
    with pytest.raises(SettingsError, match="epoks is not a setting"):
        resolve(Settings, config)
