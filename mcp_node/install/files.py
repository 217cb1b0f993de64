"""A user's file: read as text, and written back in the form in which it was saved."""

import codecs
import difflib
import os
import re
import stat
import time
from pathlib import Path
from urllib.parse import quote

from mesh.files import write_private

# A string of JSON or TOML, and what shows it to be a key.
_STRING = re.compile(r"""("(?:[^"\\\n]|\\.)*+"|'[^'\n]*')(\s*[:=])?""")


class UserFile:
    """`text` has plain line ends and no BOM. It is empty if the file is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.real = path.resolve()
        self.saved = self.real.read_bytes() if self.real.exists() else None
        try:
            self.text = as_text(self.saved or b"")
        except UnicodeDecodeError:
            raise ValueError("it is not saved as UTF-8") from None

    def encoded(self, text: str) -> bytes | None:
        """`text` as this file is saved. None stands for no file."""
        saved = self.saved or b""
        if not text:
            return b"" if self.path.is_symlink() else None
        content = (text.replace("\n", "\r\n") if _is_crlf(saved) else text).encode()
        return codecs.BOM_UTF8 + content if saved.startswith(codecs.BOM_UTF8) else content

    def diff(self, content: bytes | None) -> str:
        """Without context, or the values that stay on a changed line: those are often secrets."""
        old, new = self.text.splitlines(), as_text(content or b"").splitlines()
        name = str(self.path)
        lines = list(difflib.unified_diff(old, new, name, name, n=0, lineterm=""))
        staying = _values(lines[2:], "-") & _values(lines[2:], "+")
        return _STRING.sub(lambda each: '"…"' if each[0] in staying else each[0], "\n".join(lines))

    def check_writable(self) -> None:
        folder = next(parent for parent in self.real.parents if parent.exists())
        protected = self.saved is not None and not self.real.stat().st_mode & stat.S_IWUSR
        if protected or not os.access(folder, os.W_OK):
            raise ValueError("it is read-only")

    def write(self, content: bytes | None) -> None:
        """Links and the mode survive, and a crash leaves the old content or the new."""
        if content is None:
            self.real.unlink()
            if self.path.name == "SKILL.md" and not any(self.path.parent.iterdir()):
                self.path.parent.rmdir()
            return
        self.real.parent.mkdir(parents=True, exist_ok=True)
        self.real.touch()
        mode = stat.S_IMODE(self.real.stat().st_mode)
        write_private(self.real, content)
        self.real.chmod(mode)


def _values(diff: list[str], sign: str) -> set[str]:
    side = "\n".join(line for line in diff if line.startswith(sign))
    return {string for string, is_key in _STRING.findall(side) if not is_key}


def as_text(content: bytes) -> str:
    text = content.decode("utf-8-sig")
    return text.replace("\r\n", "\n") if _is_crlf(content) else text


def _is_crlf(content: bytes) -> bool:
    return 0 < content.count(b"\r\n") == content.count(b"\n")


class Backups:
    """Kept in our private home: beside its file, a copy of a secret might get committed."""

    def __init__(self, home: Path) -> None:
        self._root = home / "backups"

    def keep(self, file: UserFile) -> Path | None:
        if file.saved is None:
            return None
        folder = self._folder(file)
        folder.mkdir(parents=True, exist_ok=True)
        write_private(path := folder / f"{time.time_ns()}-{file.real.name}", file.saved)
        return path

    def newest_first(self, file: UserFile) -> list[bytes]:
        return [path.read_bytes() for path in sorted(self._folder(file).glob("[0-9]*"))[::-1]]

    def _folder(self, file: UserFile) -> Path:
        return self._root / quote(str(file.real), safe="")[-200:]
