"""Serves the demo's page and what it reads, as further routes of the demo's ranker."""

import asyncio
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path

import msgspec

from stream.demo.page_data import ITEMS, STATUS, USERS, PageStatus
from stream.services.ranker.http.route import HttpRequest, HttpRoute, Refusal, Role

_PATIENCE_S = 60


def routes(folder: Path, public_key: str) -> list[HttpRoute]:
    """Return the page's routes. `folder` is where the demo's `PageData` writes."""
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    html = template.replace("{public_key}", public_key).encode()  # a key has no markup in it

    async def page(call: HttpRequest) -> bytes:
        return html

    async def file(name: str, call: HttpRequest) -> bytes:
        return (folder / name).read_bytes()

    async def learned(call: HttpRequest) -> bytes:
        """Wait until the updater has learned a carousel, and return what it learned."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
                while True:
                    for visit in msgspec.json.decode(
                        await file(STATUS, call), type=PageStatus
                    ).visits:
                        if visit.learned and visit.request_id == call.parameters["id"]:
                            return msgspec.json.encode(visit)
                    await asyncio.sleep(0.1)
        raise Refusal(404, "not_found", f"No such impression was learned within {_PATIENCE_S} s.")

    return [
        HttpRoute("GET", "/", Role.ANYONE, page, media_type="text/html"),
        HttpRoute("GET", "/demo/learned/{id}", Role.ANYONE, learned),
        *(
            HttpRoute("GET", f"/demo/{name}", Role.ANYONE, partial(file, name))
            for name in (STATUS, ITEMS, USERS)
        ),
    ]
