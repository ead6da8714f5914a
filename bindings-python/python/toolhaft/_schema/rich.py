"""Derives schemas with pydantic, for the hints that `plain` does not cover."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, get_args

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticSerializationError, SchemaError

from .._native import SetupError
from .._outcome import ToolError
from .._values import array_or_scalar, writes_aliases
from .aliases import renamer
from .hints import Namespace

# The field that holds the arguments for `**kwargs`.
_EXTRA = "**"
_NO_SCHEMA = (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, SchemaError, NameError, TypeError)


class _Generator(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def parameters(
    fields: dict[str, tuple[Any, Any]], extra_hint: Any, namespace: Namespace, tool: str
) -> tuple[dict[str, Any], dict[str, str], Callable[[dict[str, Any]], dict[str, Any]]]:
    """The schema, each parameter's name in it, and what converts arguments. `extra_hint` is that of `**kwargs`."""
    fields = fields | {_EXTRA: (types.GenericAlias(dict, (str, Any if extra_hint is None else extra_hint)), {})}
    # The fields are numbered, since names such as `schema` or `_id` would clash with the model's own.
    names = {f"toolhaft_{index}": parameter for index, parameter in enumerate(fields)}
    definitions: dict[str, Any] = {field: fields[parameter] for field, parameter in names.items()}
    # Nested dataclasses and TypedDicts inherit this config, so it must leave their field names as they are.
    config = pydantic.ConfigDict(alias_generator=lambda field: names.get(field, field), defer_build=True)
    try:
        _support_typed_dicts((hint for hint, _ in fields.values()), namespace, set())
        model: type[pydantic.BaseModel] = pydantic.create_model(tool, __config__=config, **definitions)
        model.model_rebuild(force=True, _types_namespace=namespace.locals)
        schema = model.model_json_schema(schema_generator=_Generator)
    except _NO_SCHEMA as error:
        reason = str(getattr(error, "message", error)).partition(". Set `arbitrary")[0]
        raise SetupError(f"tool `{tool}`: a type hint has no JSON Schema: {reason}") from error
    del schema["title"]
    schema["additionalProperties"] = schema["properties"].pop(_EXTRA).get("additionalProperties", True)
    for definition in schema.get("$defs", {}).values():
        # pydantic would drop a misspelt field without a word.
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    named = set(schema["properties"])

    def convert(arguments: dict[str, Any]) -> dict[str, Any]:
        if extra_hint is not None:
            arguments[_EXTRA] = {name: arguments.pop(name) for name in list(arguments) if name not in named}
        try:
            parsed = model.model_validate_json(json.dumps(arguments))
        except pydantic.ValidationError as error:
            raise ToolError(f"invalid arguments for `{tool}`: {_problems_in(error)}", "invalid_arguments") from None
        keywords = {parameter: getattr(parsed, field) for field, parameter in names.items()}
        return dict(keywords.pop(_EXTRA)) | keywords

    aliases = {names[field]: info.validation_alias for field, info in model.model_fields.items()}
    return schema, {name: alias for name, alias in aliases.items() if isinstance(alias, str)}, convert


def _problems_in(error: pydantic.ValidationError, skipped_steps: int = 0) -> str:
    """The first few problems, each with its path. `skipped_steps` drops the start of the paths."""
    sentences = []
    for problem in error.errors()[:8]:
        path = ".".join(map(str, problem["loc"][skipped_steps:])).removeprefix(f"{_EXTRA}.")
        sentences.append(f"`{path}`: {problem['msg']}.")
    return " ".join(sentences)


def result(hint: Any, namespace: Namespace, tool: str) -> tuple[dict[str, Any], Callable[[Any], Any]] | None:
    """The schema, and what writes a result the way that it says. None if the hint has no schema."""
    by_alias = writes_aliases(hint)
    try:
        _support_typed_dicts([hint], namespace, set())
        # Without this config, NaN would silently become null. The hint goes in a list, as a dataclass takes no config.
        config = pydantic.ConfigDict(ser_json_inf_nan="constants")
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(list[hint], config=config)
        adapter.rebuild(_types_namespace=namespace.locals)
        whole = adapter.json_schema(mode="serialization", by_alias=by_alias, schema_generator=_Generator)
    except _NO_SCHEMA:
        return None
    schema, definitions = whole["items"], whole.get("$defs", {})
    # MCP would not take a bare reference for an object. Only a recursive type still needs its definition.
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema = definitions[name] | schema
        if json.dumps(reference) not in json.dumps(definitions):
            del definitions[name]
    if definitions:
        schema["$defs"] = definitions

    write = adapter.serializer.to_python

    def serialise(value: object) -> object:
        try:
            # A value of another type is written as it is, and the core says how it misses the schema.
            return write([value], mode="json", by_alias=by_alias, warnings=False, fallback=array_or_scalar)[0]
        except (PydanticSerializationError, ValueError, TypeError) as error:
            raise ToolError(f"`{tool}` ran, but its result has no JSON form.", "invalid_output") from error

    return schema, serialise


def reader(hint: Any, namespace: Namespace, tool: str) -> Callable[[Any], Any]:
    """What turns a result that was written as JSON back into the hinted type."""
    adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(list[hint])
    adapter.rebuild(_types_namespace=namespace.locals)
    rename = renamer(adapter, writes_aliases(hint))

    def read(value: object) -> object:
        try:
            return adapter.validate_json(json.dumps(rename([value])))[0]
        except pydantic.ValidationError as error:
            problems = _problems_in(error, skipped_steps=1)
            raise ToolError(f"the stored result of `{tool}` misses its type: {problems}", "invalid_output") from None

    return read


def _support_typed_dicts(hints: typing.Iterable[Any], namespace: Namespace, seen: set[type]) -> None:
    """Before Python 3.12, pydantic refuses `typing.TypedDict`. So each one points it to a twin that it accepts."""
    if sys.version_info >= (3, 12):
        return
    for hint in hints:
        _support_typed_dicts(get_args(hint), namespace, seen)
        is_record = isinstance(hint, type) and (typing_extensions.is_typeddict(hint) or dataclasses.is_dataclass(hint))
        if not is_record or hint in seen:
            continue
        seen.add(hint)
        with contextlib.suppress(NameError):
            fields = namespace.fields(hint)
            _support_typed_dicts(fields.values(), namespace, seen)
            if typing.is_typeddict(hint) and "__get_pydantic_core_schema__" not in vars(hint):
                _point_to_twin(hint, fields)


def _point_to_twin(record: Any, fields: dict[str, Any]) -> None:
    marked = {name: _with_requiredness(hint, name in record.__required_keys__) for name, hint in fields.items()}
    twin = typing_extensions.TypedDict(record.__name__, marked)  # type: ignore[misc]
    twin.__doc__, twin.__module__ = record.__doc__, record.__module__
    if config := getattr(record, "__pydantic_config__", None):
        twin.__pydantic_config__ = config  # type: ignore[attr-defined]
    record.__get_pydantic_core_schema__ = staticmethod(lambda _, handler: handler.generate_schema(twin))


def _with_requiredness(hint: Any, is_required: bool) -> Any:
    """Marks an optional field. Its own mark comes first, since `__required_keys__` misses one that is postponed."""
    inner = get_args(hint)[0] if typing.get_origin(hint) is typing.Annotated else hint
    if is_required or typing.get_origin(inner) in (typing_extensions.Required, typing_extensions.NotRequired):
        return hint
    return typing_extensions.NotRequired[hint]


def unpacked(record: type, namespace: Namespace) -> dict[str, tuple[Any, bool]]:
    """The keys of `**kwargs: Unpack[record]`: each one's hint, and whether it is required."""
    keys = {}
    for name, hint in namespace.fields(record).items():
        mark = typing.get_origin(hint)
        if mark in (typing_extensions.Required, typing_extensions.NotRequired):
            keys[name] = get_args(hint)[0], mark is typing_extensions.Required
        else:
            keys[name] = hint, name in vars(record)["__required_keys__"]
    return keys
