import pytest
from qtpy.QtCore import Qt

from napari_histograph._napari.widgets.common.forms import setting_field, typed


@pytest.mark.parametrize(
    ("name", "keys", "value", "shown"),
    [
        ("epochs", "", None, ""),
        ("epochs", "12", 12, "12"),
        ("epochs", "many", None, ""),
        ("epochs", "12\b\b", None, ""),
        ("patch_size", "224", 224, "224"),
        ("patch_size", "32", None, ""),
        ("seed", "0", 0, "0"),
        ("seed", "4294967295", 2**32 - 1, "4294967295"),
        ("overlap", "0", 0, "0"),
        ("overlap", "0.95", None, ""),
        ("slide_mpp", "25", None, ""),
        ("validation_share", "20", None, ""),
        ("epochs", "1.5", None, ""),
        ("slide_mpp", "0,25274", 0.25274, "0.25274"),
        ("slide_mpp", ".52", 0.52, "0.52"),
        ("epochs", "100", 100, "100"),
        ("slide_mpp", "10", 10, "10"),
        ("learning_rate", "2.5e-4", 0.00025, "0.00025"),
    ],
)
def test_a_number_is_typed_within_its_bounds_or_left_to_its_default(
    qtbot, name, keys, value, shown
):
    field = setting_field(name)
    qtbot.keyClicks(field.native, keys + "\r")
    assert (typed(field), field.native.text()) == (value, shown)
    assert name != "epochs" or not isinstance(typed(field), float)


@pytest.mark.parametrize(("name", "steps"), [("patch_size", [224, 226]), ("overlap", [0.5, 0.51])])
def test_the_first_step_up_is_to_the_default(qtbot, name, steps):
    field = setting_field(name)
    assert field.line_edit.placeholderText() == str(steps[0])
    for value in steps:
        qtbot.keyClick(field.native, Qt.Key.Key_Up)
        assert field.value == value
