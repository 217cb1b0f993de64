"""A small application on every simulated device, and the promises that it checks.

It keeps its books in each device's own database, as a feature does, so a power cut takes the
entry along with what the entry records.
"""

import json
from collections import Counter
from contextlib import suppress
from functools import partial

from mesh import limits
from mesh.errors import MeshError
from mesh.gossip.records import Kind
from tests.simulator.rogue import FORGED, STOLEN

SECRET = "for your eyes only"
_SCHEMA = [
    """
    CREATE TABLE sent (token PRIMARY KEY, id, recipient, state);
    CREATE TABLE received (token, sender, lane, late);
    """
]


class Broken(AssertionError):
    def __init__(self, promises):
        super().__init__(promises)
        self.promises = promises
        """For each promise that was broken, the first case."""


class Ledger:
    def __init__(self):
        self.violations = {}
        self.totals = Counter()
        self._answered = Counter()
        self._said_to_forget = []

    def expect(self, holds, promise, *details):
        # Noted rather than raised, because the engine shields itself from its handlers.
        if not holds:
            self.violations.setdefault(promise, details)

    def attach(self, device):
        engine = device.engine
        device.store.migrate("ledger", _SCHEMA)
        engine.inbox.handlers["mail"] = partial(self._receive, device)
        engine.outbox.handlers["mail"] = partial(self._progress, device)
        engine.calls.handlers["echo"] = partial(self._answer, device)
        engine.profiles.forgot.connect(self._said_to_forget.append)
        engine.slots.watch("note/", partial(self._read_note, device))

    def tap(self, sender, receiver, message):
        self.expect(SECRET.encode() not in message, "private", sender, receiver)

    # What devices do

    def send(self, device, to, lane):
        token, payload = self._words(device, to, "sent", lane=lane)
        with device.store.transaction():
            identifier = device.engine.send(to.id, "mail", payload, ttl_s=limits.DAY_S, lane=lane)
            row = (token, identifier, to.id)
            device.store.execute("INSERT INTO sent VALUES (?, ?, ?, 'queued')", row)

    def call(self, device, to):
        _, payload = self._words(device, to, "calls")

        def check(answer):
            self.totals["answers"] += answer == payload
            self.expect(isinstance(answer, MeshError) or answer == payload, "own answer", device)

        with suppress(MeshError):
            device.engine.call(to.id, "echo", payload, 5, check)

    def write_note(self, device, number, withdraw):
        self.totals["notes"] += 1
        value = None if withdraw else f"{device.id} {self.totals['notes']}".encode()
        device.engine.slots.publish(f"note/{number}", value)

    def _words(self, device, to, what, **more):
        self.totals[what] += 1
        token = self.totals[what]
        keys = {"from": device.id, "to": to.id, "for": to.serial}
        return token, json.dumps({"token": token, "text": SECRET, **keys, **more}).encode()

    # What devices hear

    def _check_words(self, device, sender, payload):
        words = json.loads(payload)
        self.expect(words["from"] == sender, "authentic", device, words)
        self.expect(words["to"] == device.id, "private", device, words)
        self.expect(words["for"] == device.serial, "inherits nothing", device, words)
        self.expect(device.roster.member(sender), "revoked", device, words)
        return words

    def _receive(self, device, incoming):
        words = self._check_words(device, incoming.sender, incoming.payload)
        row = (words["token"], incoming.sender, words["lane"], incoming.late)
        device.store.execute("INSERT INTO received VALUES (?, ?, ?, ?)", row)

    def _progress(self, device, ids, state, reason):
        self.totals[state] += len(ids)
        rows = [(state, identifier) for identifier in ids]
        device.store.executemany("UPDATE sent SET state = ? WHERE id = ?", rows)

    def _answer(self, device, caller, payload, reply):
        token = self._check_words(device, caller.id, payload)["token"]
        self._answered[token] += 1
        self.expect(self._answered[token] == 1, "called once", device, token)
        reply(payload)

    def _read_note(self, device, note):
        if note.value is None:
            return
        self.expect(note.value != FORGED, "authentic", device, note)
        if note.value.startswith(STOLEN):
            key = note.value.removeprefix(STOLEN)
            self.expect(key in device.roster.members, "revoked", device, note)
        elif note.author != device.id:
            self.expect(device.roster.member(note.author), "revoked", device, note)

    # What must hold once the mesh is whole and quiet

    def audit(self, members, ever_revoked):
        """`members` are the honest devices that should be members now."""
        for device in members:
            self._audit_agreement(device, members[0])
            self._audit_inbox(device)
            self.expect(device.id not in self._said_to_forget, "no false alarm", device)
            self._audit_outbox(device, {member.id: member for member in members}, ever_revoked)
            self.expect(all(m is device or device.online(m) for m in members), "present", device)
        if self.violations:
            raise Broken(self.violations)

    def _audit_agreement(self, device, first):
        self.expect(device.roster.members == first.roster.members, "same members", device)
        notes = list(device.engine.slots.published("note/"))
        self.expect(notes == list(first.engine.slots.published("note/")), "same slots", device)
        for note in notes:
            stolen = note.value.startswith(STOLEN)
            self.expect(device.roster.member(note.author) and not stolen, "revoked", device, note)
        (most,) = device.store.one(
            "SELECT count(*) n FROM records GROUP BY author, kind ORDER BY -n"
        )
        self.expect(most <= limits.MAX_RECORDS_PER_AUTHOR, "quota", device)

    def _audit_inbox(self, device):
        newest, tokens = Counter(), set()
        for token, sender, lane, late in device.store.all("SELECT * FROM received ORDER BY rowid"):
            self.expect(token not in tokens, "once", device, token)
            self.expect(late or token >= newest[sender, lane], "in order", device, token)
            tokens.add(token)
            newest[sender, lane] = max(token, newest[sender, lane])
            self.totals["late"] += late

    def _audit_outbox(self, device, members, ever_revoked):
        for token, _, to, state in device.store.all("SELECT * FROM sent"):
            if state == "failed":
                self.expect(to in ever_revoked, "not lost", device, token, state)
            elif to in members:
                arrived = members[to].store.one("SELECT 1 FROM received WHERE token = ?", (token,))
                self.expect(arrived and state == "delivered", "not lost", device, token, state)
            elif not device.roster.member(to):
                self.expect(state == "delivered", "returned", device, token, state)
        for entry in device.engine.replica.table.under(Kind.MAIL):
            mail = entry.signed
            if mail.author in members and mail.recipient in members:
                self.expect(mail.recipient in ever_revoked, "let go", device, mail.body.slot)
