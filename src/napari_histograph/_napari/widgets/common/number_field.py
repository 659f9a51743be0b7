"""A number within its setting's bounds, or nothing."""

import re
from decimal import Decimal
from typing import Any

from magicgui.widgets import FloatSpinBox
from qtpy.QtCore import QLocale
from qtpy.QtGui import QValidator
from qtpy.QtWidgets import QLineEdit

from napari_histograph.settings import DEFAULT_MPP

_DECIMALS, _UNBOUNDED, _AUTO = 8, 1e6, "auto"


class NumberField(FloatSpinBox):
    """Just below its least value it is empty, shows its default in grey, and gives None.

    It serves for whole numbers too, because magicgui's field for those cannot be empty.
    `schema` is the number's JSON schema, from pydantic.
    """

    def __init__(self, schema: dict[str, Any], **options: Any) -> None:
        super().__init__(step=1, **options)
        self._whole, box = schema["type"] == "integer", self.native
        self._step = schema.get("multipleOf", 1) if self._whole else 0
        box.setLocale(QLocale.c())
        box.setDecimals(0 if self._whole else _DECIMALS)
        least = 10 ** -box.decimals()
        self.min = schema["minimum"] - least if "minimum" in schema else schema["exclusiveMinimum"]
        self.max = schema.get("maximum", schema.get("exclusiveMaximum", _UNBOUNDED) - least)
        if top := schema.get("maximum"):
            box.setToolTip(f"{box.toolTip()} From {schema.get('minimum', 0):g} to {top:g}.".strip())
        self.line_edit = box.findChild(QLineEdit)
        self.line_edit.setValidator(_Typing(box))
        self.line_edit.textEdited.connect(self._edited)
        box.setSpecialValueText(_AUTO)
        self.value = None
        self.show_default(None, "")
        self.changed.connect(self._set_step)
        box.editingFinished.connect(self._set_step)

    def get_value(self) -> float | None:
        value = super().get_value()
        return None if value == self.min else round(value) if self._whole else value

    def set_value(self, value: float | None) -> None:
        super().set_value(self.min if value is None else value)

    def holds(self, value: float | None) -> bool:
        return self.value == (value and round(value, _DECIMALS))

    def show_default(self, default: float | None, text: str) -> None:
        """The first step up goes to it."""
        self.line_edit.setPlaceholderText(text)
        self._default = DEFAULT_MPP if default is None else default
        self._set_step()

    def _edited(self, text: str) -> None:
        """Out of bounds it is no value. Qt would keep its first digits, and take 25 for 2."""
        if not self.line_edit.hasAcceptableInput():
            position, self.value = self.line_edit.cursorPosition(), None
            self.line_edit.setText(text)
            self.line_edit.setCursorPosition(position)

    def _set_step(self) -> None:
        if not self.line_edit.isModified():  # Qt would write over what is being typed.
            first = max(self._default - self.min, 1 if self._whole else 0.01)
            self.step = first if self.value is None else self._step or None


class _Typing(QValidator):
    """Takes 0,5 and 1e-4 as people type them, and drops the zeros that Qt pads with."""

    def validate(self, text: str, position: int) -> tuple[Any, str, int]:
        text = text.replace(_AUTO, "").replace(",", ".")
        if re.fullmatch(rf"\d+\.\d{{{_DECIMALS}}}", text):
            text = text.rstrip("0").rstrip(".")
        if re.fullmatch(r"\d*\.?\d+e-0?[1-9]", text):
            position = len(text := f"{Decimal(text):f}")
        within = self.parent().validate(text, position)[0] == QValidator.State.Acceptable
        state = QValidator.State.Acceptable if within else QValidator.State.Intermediate
        return state, text, position
