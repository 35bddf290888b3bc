"""The server's routes, and the API's parameters and fields. The workbench's pages and forms may change."""

import re
from typing import Any

from compatibility.surface import REQUIRED, Facts
from fastapi.routing import iter_route_contexts

from chidu.server.app import Settings, create_app
from chidu.store import Store

_PUBLIC = ("/api/", "/healthz", "/readyz", "/langsmith/", "/v1/")


def route_facts() -> Facts:
    with Store(create=True) as store:
        app = create_app(store, Settings(None, 1, None, (), True, "en"))
    for route in iter_route_contexts(app.routes):
        if route.path.startswith(_PUBLIC):
            yield from ((f"{method} {_unnamed(route.path)}", "") for method in route.methods)
    described = app.openapi()
    schemas = described["components"]["schemas"]
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            name = f"{method.upper()} {_unnamed(path)}"
            for it in route.get("parameters", ()):
                if it["in"] == "query":
                    yield f"{name} ?{it['name']}", _need(it["schema"], it["required"])
            yield from _fields(f"{name} body", _json_schema(route.get("requestBody", {})), schemas, is_sent=True)
            for status, reply in route["responses"].items():
                if status.startswith("2"):
                    yield f"{name} {status}", ""
                    yield from _fields(f"{name} {status}", _json_schema(reply), schemas, is_sent=False)


def _unnamed(path: str) -> str:
    """No caller sees the names of a path's parameters."""
    return re.sub(r"{.*?}", "*", path)


def _json_schema(carrier: dict[str, Any]) -> dict[str, Any]:
    return carrier.get("content", {}).get("application/json", {}).get("schema", {})


def _fields(name: str, schema: Any, schemas: dict[str, Any], is_sent: bool) -> Facts:
    if not isinstance(schema, dict):
        return
    schema = schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    inner = [(name, option) for option in schema.get("anyOf", ())]
    inner += [(f"{name}[]", schema.get("items")), (f"{name}.*", schema.get("additionalProperties"))]
    for key, field in schema.get("properties", {}).items():
        yield f"{name}.{key}", _need(field, key in schema.get("required", ())) if is_sent else ""
        inner.append((f"{name}.{key}", field))
    for place, part in inner:
        yield from _fields(place, part, schemas, is_sent)


def _need(schema: dict[str, Any], required: bool) -> str:
    return REQUIRED if required else f"default {schema['default']!r}" if "default" in schema else ""
