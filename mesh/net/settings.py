"""What a user may choose about the network."""

from dataclasses import dataclass

from mesh.errors import MeshError
from mesh.net.address import DEFAULT_PEER_PORT, IP, as_ip


@dataclass(frozen=True)
class NetSettings:
    listen: str | None = None
    """An IP address of this device that links and mDNS are confined to. None is every one."""

    peer_port: int = DEFAULT_PEER_PORT
    """Where links are accepted. 0 is any free port."""

    peer_port_chosen: bool = False
    """A port that the user chose is an error when it is taken. Any other gives way."""

    mdns: bool = True
    """Without mDNS nothing is announced, and a first address has to come from elsewhere."""

    def __post_init__(self) -> None:
        if self.listen is not None and as_ip(self.listen) is None:
            raise MeshError(
                "invalid_request",
                f"Cannot listen on {self.listen!r}. Give one of this device's IP addresses, "
                "such as 127.0.0.1, with no port.",
            )

    @property
    def confined_to(self) -> IP | None:
        ip = as_ip(self.listen or "::")
        return None if ip is None or ip.is_unspecified else ip

    @property
    def loopback_only(self) -> bool:
        return self.confined_to is not None and self.confined_to.is_loopback
