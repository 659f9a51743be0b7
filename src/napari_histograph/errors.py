"""The failures that a user can act on. Each message names the cause and what to do."""

from pathlib import Path


class HistographError(Exception):
    """Shown to the user as it stands, without a traceback."""


class SettingsError(HistographError):
    """A setting or an argument is not valid."""


class CohortError(HistographError):
    """The labelled folder or sheet cannot be trained on."""


class ModelError(HistographError):
    """A model, or its encoder's weights, cannot be had or used."""


class AnnotationError(HistographError):
    """An annotation file cannot be read, or is not for this slide."""


class StorageError(HistographError):
    """A result cannot be read, or an output cannot be written without loss."""


class OccupiedError(StorageError):
    """An output would replace something. The user may say that it should."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}. Choose another place, or replace it (--overwrite).")
        self.path, self.cause = path, cause


class SlideError(HistographError):
    """One slide cannot be used. A batch goes on without it."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path, self.cause = path, cause

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        """So that it can come back from a worker."""
        return type(self), (self.path, self.cause)

    def bare(self) -> "SlideError":
        """A copy to keep: a traceback would hold on to the slide's pixels."""
        return type(self)(self.path, self.cause)


class UnfitError(SlideError):
    """A slide was read, but gets no call. The first sentence of its cause suits a table."""

    @property
    def reason(self) -> str:
        return self.cause.partition(". ")[0]


class MovedError(SlideError):
    """A result's slide is not where it was. The user may know where it is."""


class Cancelled(HistographError):
    """The user stopped the work."""

    def __init__(self, message: str = "Stopped.") -> None:
        super().__init__(message)
