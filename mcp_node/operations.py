"""How an operation is declared, and the one path by which every door runs it.

An operation is a method of a feature, with typed input and output:

    @operation(toolset="mail")
    def acknowledge_message(self, caller: Caller, args: MessageId) -> Status:
        '''The description that a model reads.'''

MCP, REST, the command line and the reference pages are all derived from that. A plain method runs
in one transaction. An `async` one opens its own, and never holds one across an `await`.
"""

import asyncio
import hashlib
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar, get_type_hints

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from mcp_node.agents.caller import Caller, Client
from mcp_node.eager import briefly, own_task
from mcp_node.retries import Attempt, Retries
from mcp_node.validation import explain, near_matches
from mesh.errors import MeshError
from mesh.signals import Signal
from mesh.store import Batches, Store

logger = logging.getLogger(__name__)

Json = dict[str, Any]
Toolset = Literal["mail", "work", "context", "jobs", "worker"]
Method = TypeVar("Method", bound=Callable[..., Any])
Item = TypeVar("Item")


class Args(BaseModel):
    """An operation's input. A field that it does not know is an error, not ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Result(BaseModel):
    """An operation's output. Where microseconds count, it is a `Struct` instead."""

    model_config = ConfigDict(defer_build=True)


class Done(Result):
    ok: bool = True


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    toolset: Toolset | None
    read_only: bool
    private: bool
    args: type[BaseModel]
    result: type[BaseModel | Struct]
    is_async: bool
    eager: bool
    checks_first: bool
    run: Callable[..., Any]


def operation(
    *,
    toolset: Toolset | None = None,
    read_only: bool = False,
    private: bool = False,
    eager: bool = False,
    checks_first: bool = False,
) -> Callable[[Method], Method]:
    """Declare a method as an operation.

    `toolset` makes it an MCP tool; without one, only the command line and the dashboard reach it.
    `read_only` says that it changes nothing, so it needs no transaction and takes no `request_id`.
    `private` says that it reads private files or runs something: hosts must ask before a call.
    `eager` says that an `async` method awaits `own_task` itself, and only if it has to wait.
    `checks_first` says that a plain method refuses a call, if at all, before its first write.
    """

    def declare(method: Method) -> Method:
        hints = get_type_hints(method)
        vars(method)["operation"] = Operation(
            name=method.__name__,
            description=" ".join((method.__doc__ or "").split()),
            toolset=toolset,
            read_only=read_only,
            private=private,
            args=hints["args"],
            result=hints["return"],
            is_async=inspect.iscoroutinefunction(method),
            eager=eager,
            checks_first=checks_first,
            run=method,
        )
        return method

    return declare


def declared(feature: type) -> list[Operation]:
    """The operations of a feature's class, in the order in which they are written."""
    return [
        method.operation
        for base in reversed(feature.__mro__)
        for method in vars(base).values()
        if isinstance(getattr(method, "operation", None), Operation)
    ]


def first_page(items: Iterable[Item], room: int) -> tuple[list[Item], bool]:
    """The leading items whose JSON fits in `room` characters, at least one, and if more follow."""
    page: list[Item] = []
    for item in items:
        room -= len(to_json(item)) + 1
        if room < 0 and page:
            return page, True
        page.append(item)
    return page, False


def fitting(text: str, room: int) -> str:
    """The start of `text` whose JSON takes at most `room` bytes. One character can take six."""
    while text and len(text) * 6 + 2 > room and (size := len(to_json(text))) > room:
        text = text[: max(len(text) * room // size, 0)]
    return text


def with_field(encoded: bytes, name: bytes, value: bytes) -> bytes:
    """A JSON object with one more field, whose value is JSON too. Neither is read again."""
    return b'%b%b"%b":%b}' % (encoded[:-1], b"," * (encoded != b"{}"), name, value)


class Operations:
    def __init__(self, store: Store) -> None:
        self._batches = Batches(store)
        self._by_name: dict[str, Operation] = {}
        self._running: dict[str, asyncio.Event] = {}
        self.retries = Retries(store)
        self.called: Signal[[Caller, Operation]] = Signal()
        """Emitted after a call has succeeded. Listeners may add to `caller.notes`."""

    def add(self, feature: object) -> None:
        for found in declared(type(feature)):
            if found.name in self._by_name:
                raise ValueError(f"the operation {found.name} is declared twice")
            self._by_name[found.name] = replace(found, run=getattr(feature, found.name))

    def __iter__(self) -> Iterator[Operation]:
        return iter(self._by_name.values())

    def find(self, name: str, *, only_tools: bool = False) -> Operation:
        if only_tools:
            return find({each.name: each for each in self if each.toolset}, name)
        return find(self._by_name, name)

    def catch_up(self, client: Client) -> None:
        """Carry out a client's earlier calls, which may change whose its next one is."""
        if self._batches.has_queued(client):
            self._batches.flush()

    async def call(self, called: Operation, caller: Caller, arguments: Mapping[str, Any]) -> bytes:
        """Validate, run and give the result as JSON. It raises only `MeshError`."""
        try:
            args = _validated(called, caller, arguments)
            if called.is_async:
                result = await self._run_async(called, caller, args)
            elif called.read_only:
                self._batches.flush()
                result = self._run(called, caller, args)
            else:
                work = partial(self._run, called, caller, args)
                done = self._batches.write(work, caller.client, called.checks_first)
                result = done if isinstance(done, bytes) else await briefly(done)
            self.called.emit(caller, called)
        except MeshError:
            raise
        except Exception as error:
            logger.exception("%s failed", called.name)
            raise MeshError(
                "internal_error",
                f"{called.name} failed on a fault in teammesh. `mesh logs` has the details.",
            ) from error
        if caller.notes:
            return with_field(result, b"note", to_json(" ".join(caller.notes)))
        return result

    def _run(self, called: Operation, caller: Caller, args: BaseModel) -> bytes:
        if (earlier := self._earlier(_attempt(called, caller, args), caller)) is not None:
            return earlier
        return caller.finish(called.run(caller, args))

    async def _run_async(self, called: Operation, caller: Caller, args: BaseModel) -> bytes:
        if not called.eager:
            await own_task()
        self._batches.flush()
        if (attempt := _attempt(called, caller, args)) is None:
            return caller.finish(await called.run(caller, args))
        # A retry that overtakes its first attempt waits for that attempt's result.
        while running := self._running.get(attempt.key):
            await own_task()
            await running.wait()
        if (earlier := self._earlier(attempt, caller)) is not None:
            return earlier
        self._running[attempt.key] = asyncio.Event()
        try:
            return caller.finish(await called.run(caller, args))
        finally:
            self._running.pop(attempt.key).set()

    def _earlier(self, attempt: Attempt | None, caller: Caller) -> bytes | None:
        """The result of the same call before. This one's is kept for the next."""
        if attempt is None:
            return None
        caller.on_result = partial(self.retries.keep, attempt)
        return self.retries.result_of(attempt)


def find(operations: Mapping[str, Operation], name: str) -> Operation:
    if found := operations.get(name):
        return found
    tools = [known.name for known in operations.values() if known.toolset]
    choices = near_matches(name, tools) or tools
    raise MeshError("unknown_tool", f"There is no tool {name[:100]!r}. Try {', '.join(choices)}.")


def _validated(called: Operation, caller: Caller, arguments: Mapping[str, Any]) -> BaseModel:
    # Models often write null for an argument that they mean to leave out.
    given = {name: value for name, value in arguments.items() if value is not None}
    request_id = given.pop("request_id", None)
    if request_id is not None and not (isinstance(request_id, str) and 0 < len(request_id) <= 200):
        raise MeshError("invalid_request", "`request_id` must be text of 1 to 200 characters.")
    caller.request_id = request_id
    try:
        args: BaseModel = called.args.__pydantic_validator__.validate_python(given)
    except ValidationError as error:
        raise MeshError("invalid_request", explain(error, called.args)) from None
    return args


def _attempt(called: Operation, caller: Caller, args: BaseModel) -> Attempt | None:
    if called.read_only:
        return None
    if caller.request_id is None:
        return caller.relayed
    owner = caller.known_agent.id if caller.known_agent else caller.client.id
    fingerprint = hashlib.blake2b(to_json([called.name, args]), digest_size=16).hexdigest()
    return Attempt(f"{owner} {caller.request_id}", fingerprint, chosen=True)
