import json

from drawings import field, write_photo


def settle(window):
    panel = window.train.cohort
    window.train.parent().raise_()
    window.settle()
    return panel.report.toPlainText()


def test_columns_are_picked_from_a_sheet_that_was_refused_and_are_trained_on(window, tmp_path):
    for number in range(8):
        write_photo(tmp_path / f"{number}.png", field(224, seed=number))
    rows = "".join(f"{n},{'ab'[n // 4]},w{n // 2}\n" for n in range(8))
    (tmp_path / "s.csv").write_text("image_id,isup_grade,who\n" + rows)
    train, panel = window.train, window.train.cohort
    panel.sheet.value = tmp_path / "s.csv"
    settle(window)
    assert "has no column for the label" in panel.checking.message.text()
    panel.columns["label_column"].value = "isup_grade"
    panel.columns["patient_column"].value = "who"
    panel.folder.value = tmp_path
    assert "8 slides, 4 patients" in settle(window)
    assert panel.columns["slide_column"].native.currentText() == "Automatic: image_id"
    train.advanced.fields.epochs.value, train.advanced.fields.encoder.value = 1, "texture"
    window.click(train.train_button)
    card = json.loads((tmp_path / "s-model/model.json").read_text())
    assert (card["classes"], card["scores"]["patients"]) == (["a", "b"], 4)
    panel.sheet.line_edit.value = ""
    assert panel.arguments()["label_column"] is None
    assert panel.columns["slide_column"].native.currentText() == "Automatic"
    assert not panel.columns["label_column"].visible


def test_the_likely_pattern_is_offered_and_not_taken_unasked(window, tmp_path):
    for n in range(8):
        write_photo(tmp_path / f"{'ab'[n // 4]}/K{n // 2}_{n}.png", field(224, seed=n))
    panel = window.train.cohort
    panel.folder.value = tmp_path
    assert "kept together, in 4 groups" in settle(window)
    assert "patient_pattern" not in panel.arguments()
    panel.patients.value = "File name, as suggested"
    assert "8 slides, 4 patients" in settle(window)
