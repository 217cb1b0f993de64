"""Argument types that several of the tools share."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field

T = TypeVar("T")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, for which a model often writes its one item."""

Reference = Annotated[str, Field(min_length=1, max_length=100)]
"""An id as it was typed."""
