"""Show settings as a function's keywords, without writing each of them out again."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

F = TypeVar("F", bound=Callable[..., Any])


def takes(kind: type[BaseModel]) -> Callable[[F], F]:
    """For a workflow whose `**options` go to `resolve`: list them, typed, in its signature."""
    types: dict[str, Any] = {name: field.annotation for name, field in kind.model_fields.items()}
    types = {"config": str | Path} | types
    return with_keywords({name: own | None for name, own in types.items()})


def with_keywords(annotations: Mapping[str, Any]) -> Callable[[F], F]:
    """Spell out a function's last parameter, `**options`, for `help`, notebooks and Typer."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        added = (
            options.replace(name=name, kind=options.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in annotations.items()
            if name not in signature.parameters
        )
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *added])
        return function

    return decorate
