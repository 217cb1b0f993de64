"""Requests and replies that are sealed, relayed if need be, and never stored.

A request names the callee's boot, so it is void after a restart, and carries a number that the
callee accepts once. A reply echoes the caller's boot and that number. So a relay can neither
repeat a request nor pass off an old reply.
"""

import json
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from mesh import limits
from mesh.delivery.formats import Request, Response
from mesh.delivery.keyring import Keyring
from mesh.delivery.profiles import Profiles
from mesh.errors import MeshError, PeerError
from mesh.gossip.local import Local, check_size
from mesh.gossip.ports import Timer
from mesh.gossip.presence import Announcer
from mesh.gossip.records import Kind, Verified
from mesh.gossip.routes import Routes
from mesh.roster import DeviceId, Member

Reply = Callable[[bytes | MeshError], object]
CallHandler = Callable[[Member, bytes, Reply], object]
"""Must call its `Reply` once, now or later."""

PING = "mesh/ping"


class _Open(NamedTuple):
    request: Verified
    callee_boot: bytes
    reply: Reply
    timer: Timer


class _Failure(BaseModel):
    model_config = ConfigDict(extra="allow")
    error: str
    message: str


class _Window:
    """The numbers that one boot of a caller has used, as in IPsec (RFC 4303, section 3.4.3)."""

    def __init__(self) -> None:
        self._highest = 0
        self._used = 0  # bit n stands for the number `highest - n`

    def is_new(self, number: int) -> bool:
        if number > self._highest:
            shift = min(number - self._highest, limits.CALL_WINDOW)
            self._used = (self._used << shift) % (1 << limits.CALL_WINDOW)
            self._highest = number
        age = self._highest - number
        if age >= limits.CALL_WINDOW or self._used >> age & 1:
            return False
        self._used |= 1 << age
        return True


class Calls:
    def __init__(
        self,
        local: Local,
        routes: Routes,
        keyring: Keyring,
        profiles: Profiles,
        announcer: Announcer,
    ) -> None:
        self._local = local
        self._routes = routes
        self._keyring = keyring
        self._profiles = profiles
        self._announcer = announcer
        self._numbers: Counter[DeviceId] = Counter()
        self._open: defaultdict[DeviceId, dict[int, _Open]] = defaultdict(dict)
        self._windows: defaultdict[DeviceId, dict[bytes, _Window]] = defaultdict(dict)
        self._replies: OrderedDict[tuple[DeviceId, bytes, int], Verified] = OrderedDict()
        self._answering: Counter[DeviceId] = Counter()
        self.handlers: dict[str, CallHandler] = {PING: lambda caller, payload, reply: reply(b"")}
        routes.rerouted.connect(self._reroute)

    # Calling

    def call(
        self, to: DeviceId, topic: str, payload: bytes, timeout_s: float, reply: Reply
    ) -> None:
        """Raises if the call cannot be made. Otherwise `reply` is called once, later."""
        check_size(payload, topic)
        boot, key = self._routes.boot_of(to), self._profiles.sealing_key(to)
        if boot is None or key is None:
            raise self._unreachable(to, "is offline")
        self._numbers[to] += 1
        number = self._numbers[to]
        request = Request(boot, self._local.boot, number, topic, payload)
        signed = self._send(Kind.CALL, to, request, key)
        give_up = partial(self._fail, to, number, f"did not answer within {timeout_s:g} s")
        timer = self._local.clock.call_later(timeout_s, give_up)
        self._open[to][number] = _Open(signed, boot, reply, timer)

    def take_reply(self, signed: Verified) -> None:
        response, _ = self._keyring.open(signed, Response)
        if response.caller_boot != self._local.boot:
            raise PeerError("replayed")
        outcome = _decode_error(response.payload) if response.failed else response.payload
        self._finish(signed.author, response.number, outcome)

    def _reroute(self, device: DeviceId) -> None:
        boot = self._routes.boot_of(device)
        for number, call in list(self._open.get(device, {}).items()):
            if boot == call.callee_boot:
                # It may have been lost with the old route, and cannot take effect twice.
                self._routes.send(call.request)
            else:
                self._fail(device, number, "restarted" if boot else "went offline")

    def _fail(self, device: DeviceId, number: int, what: str) -> None:
        self._finish(device, number, self._unreachable(device, what))

    def _finish(self, device: DeviceId, number: int, outcome: bytes | MeshError) -> None:
        if call := self._open[device].pop(number, None):
            call.timer.cancel()
            # The caller hears once the transaction is over, however that ends.
            self._local.storage.after_commit(partial(call.reply, outcome))
            self._local.storage.on_rollback(partial(call.reply, outcome))

    def _unreachable(self, device: DeviceId, what: str) -> MeshError:
        member = self._local.roster.member(device)
        if member is None:
            return MeshError("unreachable", "That device is not a member of this mesh.")
        return MeshError(
            "unreachable",
            f"The device {member.name} {what}. Try again later; "
            f"`mesh peer ping {member.name}` shows whether it can be reached.",
        )

    # Answering

    def take_call(self, signed: Verified) -> None:
        request, key = self._keyring.open(signed, Request)
        caller = self._local.roster.member(signed.author)
        if caller is None or request.callee_boot != self._local.boot:
            raise PeerError("wrong_boot")
        windows = self._windows[caller.id]
        if not windows.setdefault(request.caller_boot, _Window()).is_new(request.number):
            if reply := self._replies.get((caller.id, request.caller_boot, request.number)):
                self._routes.send(reply)
            raise PeerError("replayed")
        if len(windows) > limits.MAX_CALLER_BOOTS:
            del windows[next(iter(windows))]
        # After the commit, so that the handler sees the records that came before the call.
        self._local.storage.after_commit(partial(self._answer, caller, request, key))

    def _answer(self, caller: Member, request: Request, key: bytes) -> None:
        self._answering[caller.id] += 1
        reply = partial(self._reply, caller.id, request, key)
        if self._announcer.cloned:
            reply(self._unreachable(self._local.id, "is running twice, from copies of one home"))
        elif self._answering[caller.id] > limits.MAX_OPEN_CALLS:
            reply(self._unreachable(self._local.id, "is busy with too many of your calls"))
        elif handler := self.handlers.get(request.topic):
            handler(caller, request.payload, reply)
        else:
            reply(MeshError("invalid_request", "That device's teammesh is too old. Upgrade it."))

    def _reply(
        self, caller: DeviceId, request: Request, key: bytes, outcome: bytes | MeshError
    ) -> None:
        self._answering[caller] -= 1
        if isinstance(outcome, bytes) and len(outcome) > limits.MAX_PAYLOAD_BYTES:
            outcome = MeshError("too_large", "The answer is too large to send. Ask for less.")
        failed = isinstance(outcome, MeshError)
        payload = outcome if isinstance(outcome, bytes) else _encode_error(outcome)
        response = Response(request.caller_boot, request.number, failed, payload)
        signed = self._send(Kind.REPLY, caller, response, key)
        if len(payload) <= limits.KEPT_REPLY_BYTES:
            self._replies[caller, request.caller_boot, request.number] = signed
        if len(self._replies) > limits.KEPT_REPLIES:
            self._replies.popitem(last=False)

    def _send(self, kind: Kind, to: DeviceId, content: Request | Response, key: bytes) -> Verified:
        slot = f"{to}/"
        signed = self._local.sign(kind, slot, self._keyring.seal(kind, slot, content, key), keep=0)
        # Somebody waits for it, and the other device can start while this one does the rest.
        self._routes.send(signed, at_once=True)
        return signed


def _encode_error(error: MeshError) -> bytes:
    return json.dumps(error.as_json(), default=str).encode()


def _decode_error(payload: bytes) -> MeshError:
    try:
        failure = _Failure.model_validate_json(payload)
    except ValidationError:
        raise PeerError("bad_shape") from None
    error = MeshError(failure.error, failure.message)
    error.details = failure.model_extra or {}
    return error
