"""Replaces secrets in text with a marker. Kingfisher finds them; it never uses the network here."""

import zlib
from importlib import metadata
from pathlib import Path

from kingfisher_sdk import Rules, Scanner

MASK = b"[secret]"
OWN_RULES = Path(__file__).with_name("secrets.yml")
# Scanning runs at about 100 MB a second. Text that takes this long was built to be slow.
SCAN_TIMEOUT_S = 10
# A secret this long is masked wherever the same text repeats it. A shorter one may be a word.
DISTINCTIVE_BYTES = 12


class Masker:
    def __init__(self, cache: Path) -> None:
        """`cache` keeps the compiled rules: compiling them takes seconds."""
        self._scanner = Scanner(Rules([OWN_RULES], confidence="low", cache_dir=cache))
        release = metadata.version("kingfisher-secret-scanner")
        self.version = zlib.crc32(release.encode() + OWN_RULES.read_bytes())

    def mask(self, text: str) -> str:
        # With NULs or a leading BOM the scanner would guess another encoding, and its offsets
        # would not be ours.
        data = text.replace("\0", "").lstrip("\ufeff").encode(errors="replace")
        try:
            findings = self._scanner.scan(data, timeout=SCAN_TIMEOUT_S)
        except TimeoutError:
            return "[withheld: this text could not be checked for secrets in time]"
        if not findings:
            return data.decode()
        spans = sorted((f.location["start_offset"], f.location["end_offset"]) for f in findings)
        pieces, position = [], 0
        for start, end in spans:
            if start >= position:
                pieces += [data[position:start], MASK]
            position = max(position, end)
        masked = b"".join([*pieces, data[position:]])
        for secret in {data[start:end] for start, end in spans if end - start >= DISTINCTIVE_BYTES}:
            masked = masked.replace(secret, MASK)
        return masked.decode(errors="replace")
