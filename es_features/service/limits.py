"""Refuse a request that is too large before reading all of it."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BYTES = 2_000_000
MAX_TEXTS = 1000


class LimitBody:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:  # a chunked body declares no length
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BYTES:
                raise HTTPException(413, f"A request may have {MAX_BYTES:,} bytes. Send less text.")
            return message

        await self.app(scope, counted, send)
