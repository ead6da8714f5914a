"""Keeps out of the store what came from the environment or looks like a secret. No message quotes a value."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator

from .._native import is_secret_field, is_secret_variable
from .names import path_of
from .parts import Unsavable
from .sources import statements

_ADVICE = "Read it inside the tool, or use `ctx.credentials`"
# A statement that mentions one of these names is taken to read the environment.
_READERS = {"environ", "environb", "getenv", "getenvb", "expandvars", "dotenv_values", "getpass", "get_password"}
_READERS |= {"BaseSettings"}
_PLAIN_VALUE = re.compile(r"(pass(ed)?|ok)$|/", re.IGNORECASE)
_SECRET_TEXT = re.compile(
    r"\b(sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abps]-|AIza)[\w-]{16}|\bAKIA[0-9A-Z]{16}\b"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----\S*\s*[\w+/]{16}|://[\w.%-]*:(?!pass(word)?@)[\w.%!+=~-]+@"
)


def check_name(name: object, value: object) -> None:
    """Refuses a string whose variable, field or key is named like a secret."""
    if not isinstance(name, str) or not isinstance(value, str | bytes):
        return
    if not is_secret_field(name):
        return
    spelling = name.lower()
    # A tokenizer's `PAD_TOKEN` is short, and the help on "password" is a sentence.
    is_short = len(value) < (8 if spelling.endswith(("token", "tokens")) else 1)
    is_prose = len(value.split()) > 2 and not spelling.endswith(("passphrase", "key"))
    # A test's result may be `PASS = "passed"`, and `pwd` may be a folder.
    is_plain = spelling.endswith(("pass", "pwd")) and isinstance(value, str) and _PLAIN_VALUE.match(value)
    if not (is_short or is_prose or is_plain):
        raise Unsavable(f"looks like a secret, by the name `{name}`. {_ADVICE}")


class Secrets:
    """Recognises the values of this process's environment variables, and the shapes of well-known keys."""

    def __init__(self) -> None:
        # Paths and short words are left out, since a program's own constants often equal them by chance.
        distinctive = {name: value for name, value in os.environ.items() if len(value) >= 8 and value[0] != "/"}
        self._variables = {value: name for name, value in distinctive.items()}
        self._secret = {value: name for name, value in distinctive.items() if is_secret_variable(name)}

    def check_text(self, text: str) -> None:
        for value, name in self._secret.items():
            if value in text:
                raise Unsavable(f"holds the value of the environment variable {name}. {_ADVICE}")
        if _SECRET_TEXT.search(text):
            raise Unsavable(f"holds what looks like a key or a password. {_ADVICE}")

    def check_value(self, text: str, sources: Iterable[str]) -> None:
        """Also refuses the value of any other environment variable, unless the source text spells it out."""
        self.check_text(text)
        if text in self._variables and not any(text in source for source in sources):
            raise Unsavable(f"is the value of the environment variable {self._variables[text]}. {_ADVICE}")


class Origins:
    """The variables that some statements fill from the environment, directly or through each other."""

    def __init__(self, lines: list[ast.stmt]) -> None:
        self._values: set[str] = set()
        self._functions: set[str] = set()
        # Each pass may find more, since a statement can use a name that a later one defines.
        while True:
            known = len(self._values), len(self._functions)
            for line in lines:
                self._follow(line)
            if known == (len(self._values), len(self._functions)):
                break

    def check(self, name: str) -> None:
        self.check_expression(ast.Name(name))

    def check_expression(self, node: ast.AST) -> None:
        if self._reads_environment(node):
            raise Unsavable(f"came from the environment. {_ADVICE}")

    def _follow(self, line: ast.stmt) -> None:
        if isinstance(line, ast.ImportFrom):
            self._values |= {alias.asname for alias in line.names if alias.asname and alias.name in _READERS}
        elif isinstance(line, ast.FunctionDef | ast.AsyncFunctionDef):
            if self._reads_environment(line):
                self._functions.add(line.name)
                shared = (node for node in statements(line.body) if isinstance(node, ast.Global))
                self._values |= {name for node in shared for name in node.names}
        elif isinstance(line, ast.ClassDef):
            constructors = (
                node for node in line.body if getattr(node, "name", "__init__") in ("__init__", "__post_init__")
            )
            if any(map(self._reads_environment, [*line.bases, *constructors])):
                self._values.add(line.name)
        else:
            for target, source in _assignments(line):
                if self._reads_environment(source):
                    self._values.update(_variables_in(target))

    def _reads_environment(self, tree: ast.AST) -> bool:
        return any(
            (isinstance(node, ast.Name) and (node.id in _READERS or node.id in self._values))
            or (isinstance(node, ast.Attribute) and node.attr in _READERS)
            or (isinstance(node, ast.Call) and ".".join(path_of(node.func)) in self._functions)
            for node in ast.walk(tree)
        )


def _assignments(line: ast.stmt) -> list[tuple[ast.AST, ast.AST]]:
    """What a statement changes, each with what goes into it."""
    match line:
        case ast.Assign(targets=[ast.Tuple(elts=left)], value=ast.Tuple(elts=right)) if len(left) == len(right):
            return list(zip(left, right, strict=True))
        case ast.Assign():
            return [(target, line.value) for target in line.targets]
        case ast.AnnAssign() | ast.AugAssign() if line.value:
            return [(line.target, line.value)]
        case ast.For():
            return [(line.target, line.iter)]
        case ast.If(test=ast.NamedExpr() as named):
            return [(named.target, named.value)]
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr=method) as changed) as call):
            return [(changed, call)] if method in ("update", "append", "extend", "add", "insert", "setdefault") else []
    return []


def _variables_in(target: ast.AST) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        yield from (name for part in target.elts for name in _variables_in(part))
    elif isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        yield from _variables_in(target.value)
