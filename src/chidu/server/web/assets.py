"""The style sheet, the script and the icon."""

import functools
import hashlib
from importlib import resources

from fastapi import APIRouter, HTTPException, Response

router = APIRouter()

_TYPES = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _TYPES:
        raise HTTPException(404)
    return Response(_content(name), media_type=_TYPES[name], headers={"Cache-Control": "max-age=31536000, immutable"})


@functools.cache
def address_of(name: str) -> str:
    """It changes with the content, so browsers may keep it for good."""
    return f"/static/{name}?{hashlib.sha256(_content(name)).hexdigest()[:10]}"


@functools.cache
def _content(name: str) -> bytes:
    return (resources.files(__package__) / "static" / name).read_bytes()
