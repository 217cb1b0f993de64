"""Text for a terminal. Whatever is printed here has lost its power to control one."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TextIO

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}

# Control codes, and the marks that reorder text so that it reads as something else.
_UNSAFE = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_VISIBLE = {code: ascii(chr(code))[1:-1] for code in _UNSAFE if chr(code) not in "\n\t"}


class Styled(str):
    """Text that is already safe, and whose escape codes are ours."""


def safe(value: object) -> str:
    if isinstance(value, Styled):
        return value
    return "" if value is None else str(value).replace("\r\n", "\n").translate(_VISIBLE)


def style(value: object, name: str, stream: TextIO | None = None) -> Styled:
    text = safe(value)
    coloured = (stream or sys.stdout).isatty() and os.environ.get("TERM") != "dumb"
    if coloured and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_STYLES[name]}m{text}\x1b[0m"
    return Styled(text)


def say(*parts: object, file: TextIO | None = None) -> None:
    print(*map(safe, parts), file=file, flush=True)


def warn(text: str, label: str = "note:") -> None:
    say(style(label, "yellow", sys.stderr), text, file=sys.stderr)


def one_line(value: object, width: int = 100) -> str:
    if isinstance(value, Styled):
        return value
    text = " ".join(safe(value).split())
    return text if len(text) <= width else text[: width - 1] + "…"


def fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Labels and their values, aligned."""
    rows = list(pairs)
    width = max(len(label) for label, _ in rows)
    for label, value in rows:
        say(style(label.ljust(width), "dim"), "", value)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """`empty` is printed if there are no rows, and should say how to get some."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    if not cells:
        say(empty)
        return

    import wcwidth  # takes nearly as long to import as most commands take to run

    cells.insert(0, [style(heading.upper(), "dim") for heading in headings])
    widths = [max(map(wcwidth.width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(wcwidth.ljust, row, widths)).rstrip())


def presence(online: bool) -> Styled:
    return style("online", "green") if online else style("offline", "dim")


def clock(iso_time: str) -> str:
    """A moment in local time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(_seconds(iso_time)))


def ago(iso_time: str) -> str:
    """A moment as its distance from now, such as `5m ago` or `in 2h`."""
    seconds = time.time() - _seconds(iso_time)
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        if count := int(abs(seconds) // size):
            return f"{count}{unit} ago" if seconds > 0 else f"in {count}{unit}"
    return "now"


def _seconds(iso_time: str) -> float:
    from datetime import datetime

    return datetime.fromisoformat(iso_time).timestamp()
