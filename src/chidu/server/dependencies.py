"""What a route may ask for by annotating a parameter."""

from typing import Annotated

from fastapi import Depends, Request

from chidu.server.access import Caller
from chidu.server.bodies import read_body
from chidu.store import Store


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Stored = Annotated[Store, Depends(_store)]
Calling = Annotated[Caller, Depends(_caller)]
Body = Annotated[bytes, Depends(read_body)]
