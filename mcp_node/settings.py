"""The node's settings: a flag beats the environment, which beats `config.toml`."""

import socket
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress, ValidationError

from mcp_node.validation import DeviceName, explain, near_matches
from mesh.errors import MeshError
from mesh.files import write_private
from mesh.names import as_name

Section = TypeVar("Section", bound=BaseModel)
Port = Annotated[int, Field(ge=0, le=65535)]

# A port that the node picked is kept apart from one that the user chose, which never moves.
_PICKED = "picked"


class Options(BaseModel):
    """Each is also a flag of `mesh up`, and a variable: `peer_port` is MESH_PEER_PORT."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    device: DeviceName = Field(default_factory=lambda: as_name(socket.gethostname().split(".")[0]))
    port: Port = 9100
    peer_port: Port = 9101
    listen: IPvAnyAddress | None = None
    mdns: bool = True


class _Picked(BaseModel):
    port: Port | None = None
    peer_port: Port | None = None


class Settings:
    def __init__(self, path: Path, flags: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self.path = path
        self._file = _lower_keys(self._read())
        self._sections = {_PICKED}
        self._picked = self.section(_PICKED, _Picked)
        self._flags = checked_flags(flags)

        in_file = {key: value for key, value in self._file.items() if not isinstance(value, dict)}
        given = _checked(in_file, f"In {path},")
        for name in Options.model_fields:
            if value := env.get(variable := f"MESH_{name.upper()}", "").strip():
                given |= _checked({name: value}, f"In {variable},")
        self.options = Options(**given | self._flags)

    def port(self, name: str) -> tuple[int, bool]:
        """The port to try for `port` or `peer_port`, and whether the user insists on it."""
        number: int = getattr(self.options, name)
        if number and name in self.options.model_fields_set:
            return number, True
        return getattr(self._picked, name) or number, False

    def section(self, name: str, model: type[Section]) -> Section:
        """A feature's own table in `config.toml`."""
        self._sections.add(name)
        try:
            return model.model_validate(self._file.get(name, {}))
        except ValidationError as error:
            fault = f"In {self.path}, under [{name}], {explain(error, model)}"
            raise MeshError("invalid_config", f"{fault} Correct it, and start again.") from None

    def refuse_unknown_sections(self) -> None:
        for name, value in self._file.items():
            if isinstance(value, dict) and name not in self._sections:
                choices = near_matches(name, self._sections) or sorted(self._sections)
                raise MeshError(
                    "invalid_config",
                    f"In {self.path}, [{name}] is unknown. Did you mean {' or '.join(choices)}?",
                )

    def already_remembers(self, flags: Mapping[str, Any]) -> bool:
        in_force = self.options.model_dump(mode="json")
        return all(value == in_force[name] == self._file.get(name) for name, value in flags.items())

    def remember(self, **ports: int | None) -> None:
        """Keep the flags, and any port that is not the one asked for, for the next start."""
        flags = {
            name: value for name, value in self._flags.items() if self._file.get(name) != value
        }
        picked = {name: got for name, got in ports.items() if got and got != self.port(name)[0]}
        if not flags and not picked:
            return

        import tomlkit  # keeps the user's comments; slow to import, and seldom needed

        document = tomlkit.parse(self._text())
        for name, value in flags.items():
            document[next((key for key in document if _lower(key) == name), name)] = value
        if picked:
            document.setdefault(_PICKED, tomlkit.table()).update(picked)
        write_private(self.path.resolve(), tomlkit.dumps(document).encode())
        self._file |= flags
        self._picked = self._picked.model_copy(update=picked)

    def _text(self) -> str:
        return self.path.read_text(encoding="utf-8-sig") if self.path.exists() else ""

    def _read(self) -> dict[str, Any]:
        try:
            return tomllib.loads(self._text())
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
            raise MeshError(
                "invalid_config",
                f"{self.path} cannot be read as TOML in UTF-8: {error}. "
                "Correct or delete it; your keys and mail are in other files.",
            ) from None


def checked_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return _checked({name: v for name, v in flags.items() if v is not None}, "In the flags,")


def _checked(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    try:
        return Options.model_validate(given).model_dump(mode="json", exclude_unset=True)
    except ValidationError as error:
        fault = explain(error, Options)
    except MeshError as error:
        fault = f"`device` is wrong. {error.message}"
    raise MeshError("invalid_config", f"{where} {fault} Correct it, and start again.")


def _lower(key: str) -> str:
    return key.lower().replace("-", "_")


def _lower_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {_lower(k): _lower_keys(v) if isinstance(v, dict) else v for k, v in table.items()}
