"""Mutual TLS 1.3 in which each end proves its device key. The proof says nothing of membership."""

import asyncio
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from mesh.crypto import SigningKey, certificate_key, certificate_pem, issuer_pem


class Credentials:
    def __init__(self, key: SigningKey) -> None:
        self.key = key.public.text

        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.verify_mode = ssl.CERT_REQUIRED
        self.server.load_verify_locations(cadata=issuer_pem())
        self.server.num_tickets = 0  # A resumed session would skip the proof.

        # The dialler compares the server's key with the one it wants; no issuer could add to that.
        self.client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.client.check_hostname = False
        self.client.verify_mode = ssl.CERT_NONE

        pem = certificate_pem(key)
        for context in (self.server, self.client):
            context.minimum_version = ssl.TLSVersion.TLSv1_3
            with _as_file(pem) as certificate, _as_file(pem) as secret:
                context.load_cert_chain(certificate, secret)


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only from paths. A pipe keeps this one off the disk, which may be full."""
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    try:
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)


def peer_key(transport: asyncio.BaseTransport) -> str:
    """The key that the other end has proved. Raises `PeerError` if it is no device key."""
    certificate = transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
    return certificate_key(certificate).text
