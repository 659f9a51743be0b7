import inspect

import pytest
from drawings import write_bags, write_sheet

import napari_histograph as hg
from napari_histograph.settings import PRESETS, Settings, resolve


@pytest.mark.parametrize(
    ("options", "ignored"),
    [
        ({"method": "attention", "depth": 2, "graph": "both", "width": 16}, "depth, graph"),
        ({"method": "gcn-max", "clusters": 4, "graph": "spatial"}, "clusters"),
        ({"method": "diffpool", "depth": 3, "tile_size": 32, "blocks": 2}, "blocks, tile_size"),
        ({"method": "hcgcn", "blocks": 2, "encoder": "texture", "mpp": 1}, "encoder"),
        ({"method": "alexnet", "blocks": 2, "level": 2, "ensemble": False}, "blocks, ensemble"),
        ({"method": "max", "preset": "gastric-he", "max_neighbours": 4}, "max_neighbours"),
    ],
)
def test_a_given_setting_that_the_method_ignores_is_named(options, ignored):
    expected = f"Settings that {options['method']} ignores: {ignored}."
    assert resolve(Settings, **options).warnings() == [expected]


@pytest.mark.parametrize("preset", [None, *PRESETS])
@pytest.mark.parametrize("method", [None, "attention", "alexnet"])
def test_defaults_and_presets_raise_no_warning(preset, method):
    assert resolve(Settings, preset=preset, method=method).warnings() == []


def test_check_train_and_evaluate_warn_of_a_config_files_setting_and_go_on(tmp_path):
    labels = [0, 1] * 4
    sheet = write_sheet(tmp_path / "s.csv", write_bags(tmp_path / "bags", labels), labels)
    (tmp_path / "c.toml").write_text("depth = 1\nepochs = 1\nensemble = false")
    options = {"config": tmp_path / "c.toml", "method": "max"}
    warning = "Settings that max ignores: depth."
    checked = hg.check(sheet, **options)
    assert (warning in checked.notes, checked.problems) == (True, [])
    assert hg.train(sheet, tmp_path / "m", **options).warnings == [warning]
    assert warning in hg.evaluate(sheet, tmp_path / "e", folds=2, **options).caveats


def test_a_workflows_signature_has_its_settings_with_their_types():
    train, classify = (inspect.signature(verb).parameters for verb in (hg.train, hg.classify))
    assert (train["epochs"].annotation, train["epochs"].default) == (int | None, None)
    assert ("device" in classify, "epochs" in classify) == (True, False)
