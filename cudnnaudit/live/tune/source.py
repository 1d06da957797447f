"""One of the user's files, edited so that all else in it stays as it is."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import libcst as cst
from libcst import matchers
from libcst.metadata import MetadataWrapper, PositionProvider

Node = TypeVar("Node", bound=cst.CSTNode)
_TIGHT_EQUAL = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))
_BLANK = cst.EmptyLine(indent=False)
_IMPORT = matchers.SimpleStatementLine(body=[matchers.Import() | matchers.ImportFrom(), matchers.ZeroOrMore()])


class PatchError(Exception):
    """The message says why no patch can be made."""


class Source:
    def __init__(self, path: str) -> None:
        self.path, self.name = path, Path(path).name
        try:
            self._bytes = Path(path).read_bytes()
            self.text = self._bytes.decode()
            wrapper = MetadataWrapper(cst.parse_module(self._bytes))
        except (OSError, UnicodeError, SyntaxError, cst.ParserSyntaxError):
            raise PatchError(f"{self.name} cannot be read as Python in UTF-8") from None
        self.module, self._positions = wrapper.module, wrapper.resolve(PositionProvider)
        self._before: dict[cst.CSTNode, list[Any]] = defaultdict(list)
        self._after: dict[cst.CSTNode, list[Any]] = defaultdict(list)
        self._changes: dict[cst.CSTNode, list[Callable[[Any], Any]]] = defaultdict(list)
        self._imports: dict[str, None] = {}

    def line_of(self, node: cst.CSTNode) -> int:
        return self._positions[node].start.line

    def around(self, line: int, kind: type[Node] | tuple[type[Node], ...]) -> list[Node]:
        """The nodes of that kind that span the line, from the outside in."""
        spans = ((node, span) for node, span in self._positions.items() if isinstance(node, kind))
        found = [(node, span) for node, span in spans if span.start.line <= line <= span.end.line]
        found.sort(key=lambda pair: (pair[1].start.line, pair[1].start.column, -pair[1].end.line, -pair[1].end.column))
        return [node for node, _ in found]

    def statements_around(self, line: int) -> list[cst.BaseStatement]:
        """Within the innermost function, from the outside in."""
        found: list[cst.BaseStatement] = []
        for node in self.around(line, cst.BaseStatement):
            is_branch = any(isinstance(outer, cst.If) and outer.orelse is node for outer in found)
            found = [] if isinstance(node, (cst.FunctionDef, cst.ClassDef)) else found if is_branch else [*found, node]
        if not found:
            raise PatchError(f"{self.name} has no statement of its own at line {line}")
        return found

    def top_level(self, line: int) -> cst.CSTNode:
        return [each for each in self.module.body if self.line_of(each) <= line][-1]

    def calls(self, line: int, callee: str) -> list[cst.Call]:
        named = matchers.Name(callee) | matchers.Attribute(attr=matchers.Name(callee))
        found = [call for call in self.around(line, cst.Call) if matchers.matches(call.func, named)]
        if not found:
            raise PatchError(f"{self.name}:{line} does not call {callee} itself")
        return found

    def code(self, node: cst.CSTNode) -> str:
        return self.module.code_for_node(node)

    def insert_before(self, statement: cst.CSTNode, code: str) -> None:
        self._before[statement] += self._statements(code)

    def insert_after(self, statement: cst.CSTNode, code: str) -> None:
        self._after[statement] += self._statements(code)

    def change(self, node: Node, changed: Callable[[Node], cst.CSTNode]) -> None:
        self._changes[node].append(changed)

    def replace(self, expression: cst.CSTNode, code: str) -> None:
        self.change(expression, lambda _: cst.parse_expression(code))

    def set_arguments(self, call: cst.Call, keywords: str) -> None:
        for argument in cst.ensure_type(cst.parse_expression(f"f({keywords})"), cst.Call).args:
            self.change(call, partial(_with_argument, new=argument))

    def edited(self) -> str:
        if self._imports:
            leading = [each for each in self.module.body if matchers.matches(each, _IMPORT)]
            first = [each for at, each in enumerate(leading) if self._follow_each_other(leading[: at + 1])]
            lines = self._statements("\n".join(self._imports), hoists=False)
            if first:
                self._after[first[-1]][:0] = lines
            else:
                self._before[self.module.body[bool(self.module.get_docstring())]][:0] = lines
            self._imports = {}
        return cst.ensure_type(
            self.module.visit(_Editor(self._before, self._after, self._changes)), cst.Module
        ).bytes.decode()

    def diff(self, label: str) -> str:
        old, new = (text.split("\n") for text in (self.text, self.edited()))
        lines = difflib.unified_diff(_with_ends(old), _with_ends(new), f"a/{label}", f"b/{label}")
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)

    def _follow_each_other(self, statements: Sequence[cst.CSTNode]) -> bool:
        start = self.module.body.index(statements[0])
        return all(one is other for one, other in zip(statements, self.module.body[start:], strict=False))

    def _statements(self, code: str, *, hoists: bool = True) -> list[Any]:
        """Imports go to the file's own."""
        present = {self.code(each).strip() for each in self.module.body if matchers.matches(each, _IMPORT)}
        statements = []
        for statement in cst.parse_module(f"{code}\n").body:
            if not (hoists and matchers.matches(statement, _IMPORT)):
                is_set_off = isinstance(statement, cst.FunctionDef) or statement.leading_lines
                statements.append(statement.with_changes(leading_lines=[_BLANK] if is_set_off else []))
            elif (line := cst.Module([statement]).code.strip()) not in present:
                self._imports[line] = None
        return statements


class _Editor(cst.CSTTransformer):
    def __init__(self, before: dict[Any, Any], after: dict[Any, Any], changes: dict[Any, Any]) -> None:
        self._before, self._after, self._changes = before, after, changes

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        for change in self._changes.get(original_node, ()):
            updated_node = change(updated_node)
        before, after = self._before.get(original_node, ()), self._after.get(original_node, ())
        return cst.FlattenSentinel([*before, updated_node, *after]) if before or after else updated_node


def _with_argument(call: cst.Call, new: cst.Arg) -> cst.Call:
    """A new one is set off as the others are, on its own line if they are."""
    arguments = list(call.args)
    for at, old in enumerate(arguments):
        if old.keyword and new.keyword and old.keyword.value == new.keyword.value:
            arguments[at] = old.with_changes(value=new.value)
            return call.with_changes(args=arguments)
    added = cst.Arg(new.value, new.keyword, _TIGHT_EQUAL)
    if arguments:
        last, before = arguments[-1], call.whitespace_before_args
        is_stacked = isinstance(before, cst.ParenthesizedWhitespace)
        comma = cst.Comma(whitespace_after=before if is_stacked else cst.SimpleWhitespace(" "))
        if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
            last = last.with_changes(value=last.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()]))
        added = added.with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
        arguments[-1] = last.with_changes(comma=comma, whitespace_after_arg=cst.SimpleWhitespace(""))
    return call.with_changes(args=[*arguments, added])


def _with_ends(lines: list[str]) -> list[str]:
    """Not by `splitlines`, which also breaks at a form feed."""
    return [*(f"{line}\n" for line in lines[:-1]), *filter(None, lines[-1:])]
