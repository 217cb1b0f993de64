"""Errors that are expected, sorted by whose fault they are."""


class MeshError(Exception):
    """A request that cannot be met. It goes back to whoever asked.

    `code` is stable, for programs. `message` names the cause and the next step. `details` are
    further JSON fields of the error, such as near matches for a mistyped name.
    """

    def __init__(self, code: str, message: str, **details: object) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details

    def as_json(self) -> dict[str, object]:
        return {"error": self.code, "message": self.message, **self.details}


class PeerError(Exception):
    """Input from another device that is dropped, with a stable reason such as `bad_signature`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
