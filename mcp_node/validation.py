"""Checked types that many models share, and pydantic's complaints in words a person can act on."""

import difflib
import operator
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, ValidationError
from pydantic_core import ErrorDetails

from mesh.names import checked_name, fold

AgentName = Annotated[str, AfterValidator(partial(checked_name, what="agent"))]
TeamName = Annotated[str, AfterValidator(partial(checked_name, what="team"))]
DeviceName = Annotated[str, AfterValidator(partial(checked_name, what="device"))]
LABEL_LENGTH = 128
Label = Annotated[str, Field(max_length=LABEL_LENGTH)]

ONLY_IF_GIVEN: Any = Field(None, exclude_if=partial(operator.is_, None))
"""For a field of a result that is left out, and is not null, when there is nothing to say."""


def iso_time(seconds: float) -> str:
    minute, millis = divmod(round(seconds * 1e6) // 1000, 60_000)
    digits = str(100_000 + millis)  # several times as quick as padding with a format
    return f"{_iso_minute(minute)}:{digits[1:3]}.{digits[3:]}Z"


@lru_cache(maxsize=64)
def _iso_minute(minute: int) -> str:
    return datetime.fromtimestamp(60 * minute, UTC).isoformat()[:16]


# Seconds since 1970 in the program, bounded so that a peer cannot send one that has no date.
LAST_SECOND = 2**37
Seconds = Annotated[float, Field(ge=0, lt=LAST_SECOND)]
Time = Annotated[Seconds, PlainSerializer(iso_time, return_type=str)]
"""A moment in a result, where it is written in ISO 8601."""


def near_matches(typed: str, known: Iterable[str]) -> list[str]:
    by_folded = {fold(name): name for name in known}
    return [by_folded[match] for match in difflib.get_close_matches(fold(typed[:200]), by_folded)]


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """The first few faults, naming each field and never echoing a value, which may be secret."""
    return " ".join(_explain(fault, model) for fault in error.errors()[:5])


def _explain(fault: ErrorDetails, model: type[BaseModel]) -> str:
    field = ".".join(map(str, fault["loc"]))[:100]
    if fault["type"] == "missing":
        return f"`{field}` is required."
    if fault["type"] == "extra_forbidden":
        choices = near_matches(field, model.model_fields) or list(model.model_fields)
        advice = f"Did you mean {' or '.join(choices[:12])}?" if choices else "Leave it out."
        return f"`{field}` is unknown. {advice}"
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return f"`{field}`: {message}." if field else f"{message}."
