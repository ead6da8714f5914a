"""How often `tool_search` finds the right tool and how long it takes, beside plain BM25.

The tools, the questions and their answers are those of the Berkeley Function Calling Leaderboard (BFCL), by the Gorilla
project at UC Berkeley, under the Apache License 2.0.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import rank_bm25  # type: ignore[import-untyped]
from measure import expect, interleaved
from paths import bfcl_data, python_package
from table import Row, judged, time_row
from toolhaft import Toolkit

LIMIT, MANY_TOOLS = 5, 1000
PEER = f"plain BM25, {python_package('rank-bm25')}"
# BFCL writes these types as Python does.
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}

# Returns the names of the first tools for a query.
Search = Callable[[str], list[str]]


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Question(NamedTuple):
    text: str
    right_tool: str

    def is_held_out(self) -> bool:
        """The split is by tool, because many questions for one tool are nearly the same."""
        return hashlib.sha256(self.right_tool.encode()).digest()[0] % 3 == 0


def records(name: str, folder: str = "") -> list[Any]:
    with (bfcl_data() / folder / f"BFCL_v4_{name}.json").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def tool_name(name: str) -> str:
    """BFCL has some tools under two names, one with a dot and one with an underscore. They count as one."""
    plain = name.replace(".", "_")
    # One has the name of the kit's own search, and with a dot it keeps the same words.
    return "tool.search" if plain == "tool_search" else plain


def json_schema(parameter: dict[str, Any]) -> dict[str, Any]:
    schema = dict(parameter)
    kind = schema.pop("type", "any")
    if kind != "any":
        schema["type"] = JSON_TYPES.get(kind, kind)
    if "items" in schema:
        schema["items"] = json_schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: json_schema(each) for name, each in schema["properties"].items()}
    return schema


def tools_of(*sets: str) -> list[Tool]:
    """Returns the tools that any question of these sets offers. A name keeps its first definition."""
    tools: dict[str, Tool] = {}
    for each in sets:
        for record in records(each):
            for function in record["function"]:
                name = tool_name(function["name"])
                tools.setdefault(name, Tool(name, function["description"], json_schema(function["parameters"])))
    return list(tools.values())


def questions_of(name: str) -> list[Question]:
    answers = {answer["id"]: answer["ground_truth"] for answer in records(name, "possible_answer")}
    questions = []
    for record in records(name):
        text = " ".join(message["content"] for message in record["question"][0] if message["role"] == "user")
        # The answer is one call, written as the tool's name with its arguments.
        [[right_tool]] = answers[record["id"]]
        questions.append(Question(text, tool_name(right_tool)))
    return questions


def ours(tools: list[Tool]) -> Search:
    def never_called(**arguments: Any) -> None:
        pass

    kit = Toolkit(toolsets=[], defer_tools=["*"])
    for tool in tools:
        kit.register(never_called, name=tool.name, description=tool.description, input_schema=tool.schema)

    def search(query: str) -> list[str]:
        outcome = kit.call("tool_search", {"query": query, "limit": LIMIT})
        expect(outcome.error, None)
        return [tool["name"] for tool in outcome.value["tools"]]

    return search


def words(text: str) -> list[str]:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", text)
    return re.findall(r"[a-z0-9]+", spaced.lower())


def theirs(tools: list[Tool]) -> Search:
    documents = []
    for tool in tools:
        texts = [tool.name, tool.description]
        for name, parameter in tool.schema["properties"].items():
            texts += [name, parameter.get("description", "")]
        documents.append(words(" ".join(texts)))
    index = rank_bm25.BM25Okapi(documents)

    def search(query: str) -> list[str]:
        scores = index.get_scores(words(query))
        best_first = (-scores).argsort(kind="stable")
        return [tools[position].name for position in best_first[:LIMIT]]

    return search


def accuracy_row(
    part: str, tools: list[Tool], questions: list[Question], target: float | None = None, goal: float | None = None
) -> Row:
    def accuracy(search: Search) -> float:
        return sum(question.right_tool in search(question.text) for question in questions) / len(questions)

    our_accuracy, their_accuracy = accuracy(ours(tools)), accuracy(theirs(tools))
    work = f"`tool_search`: the right one of {len(tools)} tools is in the first {LIMIT}, {len(questions):,} {part}"
    row = Row(work, f"{our_accuracy:.1%}", f"{their_accuracy:.1%} ({PEER})")
    return judged(row, lambda bound: our_accuracy >= bound, "≥ {:.0%}", target, goal)


def speed_row(questions: list[Question]) -> Row:
    tools = tools_of("live_multiple", "live_simple", "multiple", "simple_python")[:MANY_TOOLS]
    expect(len(tools), MANY_TOOLS)

    def ask_all(search: Search) -> Callable[[], object]:
        return lambda: [search(question.text) for question in questions]

    totals = interleaved(ask_all(ours(tools)), ask_all(theirs(tools)), rounds=9)
    our_time, their_time = (total / len(questions) for total in totals)
    row = time_row(f"`tool_search` among {MANY_TOOLS:,} tools", our_time, their_time, PEER)
    return judged(row, lambda bound: our_time * 1000 < bound, "under {:g} ms", target=2, goal=None)


def rows(root: Path) -> Iterator[Row]:
    tools, questions = tools_of("live_multiple"), questions_of("live_multiple")
    held_out = [question for question in questions if question.is_held_out()]
    yield accuracy_row("held-out questions of `live_multiple`", tools, held_out, target=0.83, goal=0.92)
    yield accuracy_row("questions, all of `live_multiple`", tools, questions, target=0.83, goal=0.92)
    yield accuracy_row("questions of `live_simple`", tools_of("live_simple"), questions_of("live_simple"))
    yield speed_row(questions[::10])
