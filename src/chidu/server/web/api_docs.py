"""Show the OpenAPI description as a page, since the usual viewers load their scripts from a CDN."""

from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response

from chidu.report.document import Block, Card, Cell, Text
from chidu.server.web.rendering import render

router = APIRouter(prefix="/api/v1")


@router.get("/openapi.json")
def description(request: Request) -> Any:
    return request.app.openapi()


@router.get("/docs")
def docs_page(request: Request) -> Response:
    described = request.app.openapi()
    blocks: list[Block] = [
        Text(f"{described['info']['description']}\nThe OpenAPI description is at /api/v1/openapi.json.")
    ]
    schemas = described["components"]["schemas"]
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            fields: list[tuple[str, Cell]] = [("", route.get("description", ""))]
            fields += [(it["name"], f"{it['in']}: {_about(it['schema'])}") for it in route.get("parameters", ())]
            fields += _members("body", route.get("requestBody"), schemas)
            reply = next(it for status, it in route["responses"].items() if status.startswith("2"))
            blocks.append(Card(path, Text(method.upper()), fields, list(_members("reply", reply, schemas))))
    return render(request, "api_docs.html", blocks=blocks)


def _members(place: str, carrier: Any, schemas: dict[str, Any]) -> Iterator[tuple[str, Cell]]:
    schema = (carrier or {}).get("content", {}).get("application/json", {}).get("schema", {})
    for name, member in schemas.get(schema.get("$ref", "").rpartition("/")[2], {}).get("properties", {}).items():
        yield name, f"{place}: {_about(member)}"


def _about(schema: dict[str, Any]) -> str:
    default = f", by default {schema['default']}" if schema.get("default") not in (None, "", []) else ""
    return f"{_type(schema)}{default}. {schema.get('description', '')}".strip()


def _type(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_type(option) for option in schema["anyOf"] if option.get("type") != "null")
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return str(schema.get("type") or schema.get("$ref", "any").rpartition("/")[2])
