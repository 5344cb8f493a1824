"""The Python source of a user's code, for when its traced program cannot prove that it is unchanged."""

import ast
import dis
import hashlib
import itertools
import linecache
import re
import sys
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, final

import pydantic

from evojax_lab.numerics.digest import hash_of
from evojax_lab.usercode.reach import code_objects, reachable

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@final
class Fingerprint(pydantic.BaseModel, frozen=True):
    """Hashes of a user's functions and of the values that they close over. Comments and docstrings enter none.

    Attributes:
        python: The interpreter whose bytecode was hashed, such as "cpython-313".
        bytecode: The hash of the functions' instructions.
        syntax: The hash of their text in a canonical form, or None if some have no text, as when typed at a prompt.
        values: The hash of everything else that the code can reach.
    """

    python: str
    bytecode: str
    syntax: str | None
    values: str

    def has_functions_of(self, other: "Fingerprint") -> bool:
        """Return whether two fingerprints are of the same functions, whatever values those close over.

        Under one interpreter the bytecode decides, since it is what runs even if a file was edited after its import.
        """
        if self.python == other.python:
            return self.bytecode == other.bytecode
        return self.syntax is not None and self.syntax == other.syntax

    def matches(self, other: "Fingerprint") -> bool:
        """Return whether both the functions and the values that they reach are the same."""
        return self.has_functions_of(other) and self.values == other.values


class Source(NamedTuple):
    """A user's code as Python has it now.

    Attributes:
        fingerprint: Its hashes, by which a later run tells whether it has changed.
        files: For people to read, an excerpt of each file that defines some of it, by a name that starts with a hash.
    """

    fingerprint: Fingerprint
    files: dict[str, str]


def read_source(target: object) -> Source:
    """Read a function, a class or an object, with all of the user's code and data that it can reach."""
    found = list(reachable(target))
    functions = [thing for thing in found if isinstance(thing, types.CodeType)]
    texts = {file: _text(file) for file in {code.co_filename for code in functions}}
    definitions = {file: _definitions(text) for file, text in texts.items()}
    syntax = [definitions[code.co_filename].get(code.co_firstlineno) for code in functions]
    fingerprint = Fingerprint(
        python=sys.implementation.cache_tag,
        bytecode=hash_of([list(_instructions(inner)) for code in functions for inner in code_objects(code)]),
        syntax=hash_of(syntax) if all(syntax) else None,
        values=hash_of([thing for thing in found if not isinstance(thing, types.CodeType)]),
    )
    excerpts = {
        file: _excerpt(text, [code.co_firstlineno for code in functions if code.co_filename == file])
        for file, text in texts.items()
    }
    return Source(fingerprint, {_stored_name(file, text): text for file, text in excerpts.items() if text})


def _instructions(code: types.CodeType) -> Iterator[tuple[object, ...]]:
    """Yield what a code object does, without line numbers or docstrings. Nested code objects are left out."""
    yield code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable
    for instruction, following in itertools.pairwise([*dis.get_instructions(code), None]):
        assert instruction is not None
        # The body of a class stores its docstring and its line number.
        is_label = {instruction.argval, following and following.argval} & {"__doc__", "__firstlineno__"}
        if not is_label:
            yield instruction.opname, None if isinstance(instruction.argval, types.CodeType) else instruction.argval


def _text(file: str) -> str:
    """Return a file's present text, or "" if it has none. `linecache` is used since it has a notebook's cells too."""
    linecache.checkcache(file)
    return "" if file in ("<string>", "<stdin>") else "".join(linecache.getlines(file))


def _statements(text: str) -> list[ast.stmt]:
    try:
        return ast.parse(text).body
    except SyntaxError:  # the file is being edited
        return []


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    """Return the line on which a node begins, counting its decorators as `co_firstlineno` does."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _excerpt(text: str, lines: Sequence[int]) -> str:
    """Return a file's top-level statements that hold these lines, and those that define the names which they use.

    Folders get shared, and the rest of a script may be private, so it is left out.
    """
    spans = {node: range(_first_line(node), (node.end_lineno or node.lineno) + 1) for node in _statements(text)}
    kept: set[ast.stmt] = set()
    found = {node for node, span in spans.items() if any(line in span for line in lines)}
    while found:
        kept |= found
        used = {inner.id for node in found for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        found = {node for node in spans.keys() - kept if used & _defined_names(node)}
    rows = text.split("\n")
    return "\n".join(
        "\n".join(rows[span.start - 1 : span.stop - 1]) + "\n" for node, span in spans.items() if node in kept
    )


def _defined_names(node: ast.stmt) -> set[str]:
    """Return the names that a top-level definition, import or assignment binds."""
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Assign | ast.AnnAssign):
        return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)}
    return set()


def _definitions(text: str) -> dict[int, list[str]]:
    """Return the text of the functions that begin on each line, in a canonical form and without docstrings."""
    nodes = [node for statement in _statements(text) for node in ast.walk(statement)]
    for node in nodes:
        if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    found: dict[int, list[str]] = {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            found.setdefault(_first_line(node), []).append(ast.unparse(node))
    return found


def _stored_name(file: str, text: str) -> str:
    """Name an excerpt by its hash and its file, so that a folder can keep every version of it."""
    stem = re.sub(r"[^\w-]", "", Path(file).stem)
    return f"{hashlib.sha256(text.encode()).hexdigest()[:8]}-{stem}.py"
