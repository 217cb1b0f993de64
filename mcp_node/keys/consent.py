"""Getting the user's consent to what cannot be undone.

Such an operation first fails with what it would do. The command line shows that, and calls again
with the same text as `confirmed`. If the facts have changed meanwhile, the user is asked anew.
"""

from typing import Annotated

from pydantic import BeforeValidator

from mcp_node.operations import Args
from mesh.errors import MeshError
from mesh.membership import Selection, Settlement


def _as_selection(typed: object) -> object:
    if not isinstance(typed, str):
        return typed
    if typed.strip().lower() in ("all", "none"):
        return typed.strip().lower()
    if names := typed.replace(",", " ").split():
        return names
    raise ValueError("give names separated by commas, or all, or none")


Typed = Annotated[Selection, BeforeValidator(_as_selection)]


class Irreversible(Args):
    confirmed: str = ""

    def confirm(self, *sentences: str) -> None:
        consequence = " ".join(filter(None, sentences))
        if self.confirmed != consequence:
            raise MeshError("confirmation_needed", consequence)


class MayEndAdmin(Irreversible):
    """The further arguments are needed only if the key that ends is an admin's."""

    phrase: str | None = None
    keep: Typed | None = None
    undo: Typed | None = None


def outcome_of(settlement: Settlement) -> str:
    parts = (
        ("These stay in the mesh", settlement.kept),
        ("These stay revoked", settlement.revoked),
        ("These are out until an admin admits them again", settlement.dropped),
        ("These, which it had revoked, stay out", settlement.left_out),
    )
    return " ".join(
        f"{fate}: {', '.join(sorted(each.name for each in devices))}."
        for fate, devices in parts
        if devices
    )
