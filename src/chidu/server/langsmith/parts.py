"""LangSmith's multipart bodies, whose parts are named like `post.<id>.inputs`."""

from collections import defaultdict
from typing import Any

from fastapi import HTTPException
from python_multipart import FormParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, parse_options_header

from chidu.server.bodies import tidy_json_of

_UNUSED = ("events", "serialized")


def objects_in(body: bytes, content_type: str, words_in_a_key: int) -> dict[tuple[str, ...], dict[str, Any]]:
    """Each object with its separately sent fields put back, by the first words of its parts' names."""
    boundary, parts = parse_options_header(content_type)[1].get(b"boundary"), list[Any]()
    if not boundary:
        raise HTTPException(415, "This route takes multipart/form-data with a boundary.")
    try:
        parser = FormParser(
            "multipart/form-data",
            parts.append,
            parts.append,
            boundary=boundary,
            config={"MAX_MEMORY_FILE_SIZE": len(body)},
        )
        parser.write(body)
        parser.finalize()
    except FormParserError as error:
        raise HTTPException(400, f"The multipart body is broken: {error}.") from None
    if not body.rstrip().endswith(b"--" + boundary + b"--"):
        raise HTTPException(400, "The multipart body is cut short.")
    objects: defaultdict[tuple[str, ...], dict[str, Any]] = defaultdict(dict)
    for part in parts:
        words = part.field_name.decode().split(".")
        key, rest = tuple(words[:words_in_a_key]), words[words_in_a_key:]
        if not any(word.startswith("attachment") for word in words[:2]) and not set(rest) & set(_UNUSED):
            value = tidy_json_of(part.value or b"" if isinstance(part, Field) else part.file_object.getvalue())
            objects[key] |= {rest[0]: value} if rest else {name: it for name, it in value.items() if it is not None}
    return objects
