"""Calling a user's function on traced values, and saying on which line it went wrong."""

import dis
import inspect
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from fullpass._columns.nest import leaves
from fullpass._errors import Error, TableError, TraceError, in_package, no_such
from fullpass._graph.digest import Digest
from fullpass._graph.node import Node, interning

UNTRACEABLE = (
    "The function is traced once, on symbolic values. For plain Python, use fp.py_function on "
    "one element, or Dataset.map_batches on NumPy batches."
)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


@dataclass
class Analysis:
    """What tracing a `preprocessing_fn` collects besides its outputs."""

    assumes_types: bool = False  # Whether a mapper may choose the type of a column of nulls.
    # By the name that was asked for and the analyzer: its first arguments, and the name that it got
    # for those ("") and for the digest of any others.
    labels: dict[Any, tuple[list[Node], dict[str, str]]] = field(default_factory=dict)
    taken_labels: set[str] = field(default_factory=set)
    vocabularies: dict[str, dict[str, Node]] = field(default_factory=dict)
    unnamed: set[str] = field(default_factory=set)  # Vocabularies named after their inputs.
    numbered: set[str] = field(default_factory=set)  # Names that got a number to be distinct.
    continued: set[str] = field(default_factory=set)  # Labels of the vocabularies in `previous`.
    digest: Digest = field(default_factory=Digest)


@dataclass
class Trace:
    """One call of a user's function on traced values."""

    analysis: Analysis | None = None  # None in `map` and `filter`.
    stages: Callable[[], Iterable[Any]] = tuple  # Lists the pipeline that is being mapped.
    # By each side table's name: the object first given, and its columns that were read so far.
    tables: dict[str, tuple[Any, dict[str, Node]]] = field(default_factory=dict)
    table_keys: set[tuple[str, ...]] = field(default_factory=set)  # Checked: (name, *columns).
    formulas: dict[Any, Any] = field(default_factory=dict)  # See formulas.py.


_tracing: ContextVar[Trace | None] = ContextVar("tracing", default=None)


def current_trace() -> Trace:
    """A new one if no function is being traced."""
    return _tracing.get() or Trace()


def current_analysis(user: str) -> Analysis:
    """`user` names the function that needs it."""
    if (analysis := current_trace().analysis) is None:
        raise Error(
            f"{user} needs a pass over all the data, so it works only within a preprocessing_fn. "
            "Call fp.analyze(preprocessing_fn, data), and then map the transform that it returns."
        )
    return analysis


def user_line() -> str | None:
    """The line of the traced function that is running, if one is."""
    frame = sys._getframe(1) if _tracing.get() else None
    while frame is not None and in_package((code := frame.f_code).co_filename):
        if code is call_traced.__code__:
            return None
        frame = frame.f_back
    return frame and _show_line(code.co_filename, frame.f_lineno)


@lru_cache(256)
def _show_line(path: str, number: int) -> str:
    return f"{os.path.basename(path)}, line {number}"


def call_traced(
    function: Callable[..., Any], args: tuple[Any, ...], features: Iterable[Any], trace: Trace
) -> Any:
    if not callable(function):
        raise Error(f"Expected a function, but got a {type(function).__name__}.")
    token = _tracing.set(trace)
    try:
        with interning():
            return function(*args)
    except TableError:
        raise
    except Exception as error:
        if isinstance(error, Error):
            problem = str(error)
        elif isinstance(error, KeyError) and error.args and features:
            # A feature that the function has popped must not be suggested for itself.
            problem = no_such("feature", error.args[0], (n for n in features if n != error.args[0]))
        else:
            problem = f"{type(error).__name__}: {str(error).rstrip('.')}."
            problem += f" {UNTRACEABLE}" * _involves_expr(error)
        raise TraceError(f"{_failing_line(error) or _place(function)}: {problem}") from error
    finally:
        _tracing.reset(token)


def _involves_expr(error: Exception) -> bool:
    """Whether a traced value is to blame: Python names its class, or a library was handed one."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    handed = (
        value
        for frame in frames
        if frame.f_code.co_filename.startswith(_LIBRARIES)
        and not in_package(frame.f_code.co_filename)
        for value in frame.f_locals.values()
    )
    named = re.search(r"\bExpr\b", str(error)) is not None
    return named or any(type(value).__name__ == "Expr" for value in handed)


def _failing_line(error: Exception) -> str | None:
    """The innermost line of the user's own code, or else of another library."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not in_package(f.filename)]
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)] or frames
    return f"{own[-1].filename}:{own[-1].lineno}" if own else None


def _place(function: Callable[..., Any]) -> str:
    """The function's `return` line if it has just one, else its first."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    if code is None:
        return getattr(function, "__name__", type(function).__name__)
    returns = (step for step in dis.get_instructions(code) if step.opname.startswith("RETURN_"))
    lines = {step.positions.lineno for step in returns if step.positions}
    return f"{code.co_filename}:{lines.pop() if len(lines) == 1 else code.co_firstlineno}"


def bad_result(function: Callable[..., Any], problem: str) -> TraceError:
    return TraceError(f"{_place(function)}: {problem}")


def feature_keys(spec: Any) -> list[Any]:
    """Every name in the dicts of an element."""
    parts = (part for key in leaves(spec) for part in key)
    return list(dict.fromkeys(part for part in parts if isinstance(part, str)))
