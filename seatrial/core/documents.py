"""YAML files checked against pydantic models, with errors that name the field."""

import json
import re
from collections.abc import Hashable
from copy import deepcopy
from functools import lru_cache
from typing import Any, ClassVar, Self, cast

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from pydantic_core import ErrorDetails

from seatrial.core.errors import Invalid, Problem
from seatrial.core.text import decode, decode_strictly, printable

MAX_BYTES = 1024 * 1024


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert: to YAML, version 570.10 is 570.1."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self.check_event(yaml.AliasEvent):
            raise Invalid(f"Line {self.line + 1}: YAML aliases are not supported.")
        # PyYAML lets any error escape from a value that does not fit its tag.
        if self.peek_event().tag not in (None, "tag:yaml.org,2002:str"):  # type: ignore[no-untyped-call]
            raise Invalid(f"Line {self.line + 1}: YAML tags are not supported. Quote the text.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise Invalid(f"Line {key.start_mark.line + 1}: “{key.value}” is given twice.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# The library's files are read again for every plan, and YAML is slow to parse.
@lru_cache(maxsize=128)
def _mapping(text: str) -> dict[Any, Any]:
    try:
        documents = yaml.load_all(text, _TextLoader)
        found = [document for document in documents if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Invalid(f"Line {line} is not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
        raise Invalid(f"This is not valid YAML: {error}.") from None
    if len(found) != 1 or not isinstance(found[0], dict):
        raise Invalid("The file must hold one YAML mapping of settings.")
    return found[0]


def describe(error: ValidationError) -> list[str]:
    return [_problem(each) for each in error.errors()]


def _problem(error: ErrorDetails) -> Problem:
    """A check of several keys may raise `ValueError(Problem(...))`, to say which one to mend."""
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        message = "there is no such setting"
    field = place = printable(".".join(str(part) for part in error["loc"]))
    words = re.sub(r"^(Input|String|List) should", "it should", message)
    match getattr(error.get("ctx", {}).get("error"), "args", ()):
        case [Problem() as cause]:
            field, words = f"{place}.{cause.field}".lstrip("."), cause.words
    text = f"{place}: {message}." if place else f"{message}."
    return Problem(text, field, f"{words[:1].upper()}{words[1:]}.") if field else Problem(text)


class Document(BaseModel):
    """A misspelt key is an error, so that a limit is never silently left at its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)
    runs_on_nodes: ClassVar[bool] = False

    @field_validator("*", mode="after")
    @classmethod
    def _printable(cls, value: object) -> object:
        return printable(value) if type(value) is str else value

    @classmethod
    def from_data(cls, data: object) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise Invalid(*describe(error)) from None

    @classmethod
    def from_stored(cls, data: object) -> Self:
        """A cached `from_data`, for data that workers read often. Callers share the result."""
        return cast(Self, _validated(cls, json.dumps(data)))

    @classmethod
    def from_yaml(cls, content: bytes) -> Self:
        read = decode_strictly if cls.runs_on_nodes else decode
        return cls.from_data(deepcopy(_mapping(read(content, max_bytes=MAX_BYTES))))

    def to_data(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_yaml(self) -> str:
        data = self.model_dump(mode="json", exclude_none=True)
        return yaml.safe_dump(data, sort_keys=False, allow_unicode=True)


@lru_cache(maxsize=64)
def _validated(kind: type[Document], text: str) -> Document:
    return kind.from_data(json.loads(text))
