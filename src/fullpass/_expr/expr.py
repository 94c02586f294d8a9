"""`Expr`, the user's handle on a node, and the step from Python values to nodes and back."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, ParamSpec, TypeAlias

import numpy as np

from fullpass._columns import dtypes
from fullpass._columns.column import Column
from fullpass._columns.conform import with_dtype
from fullpass._columns.from_python import element_of
from fullpass._columns.nest import leaves, map_leaves
from fullpass._columns.to_python import to_value
from fullpass._errors import DataError, Error, TraceError, show
from fullpass._expr.ids import take_by_index
from fullpass._expr.tracing import user_line
from fullpass._graph.node import Constant, Node, Op, constant, describe_node, require_usable
from fullpass._ops.elementwise import Elementwise, Ufunc
from fullpass._ops.indexing import OPEN, Slice, TruePositions
from fullpass._ops.nesting import Expand
from fullpass._ops.reductions import MatMul
from fullpass._ops.text import CompareText

P = ParamSpec("P")
Value: TypeAlias = Any  # An Expr, or a concrete number, string, list, array or Ragged.
# NumPy functions that are not ufuncs but have an op of the same meaning.
NUMPY_FUNCTIONS: dict[Any, Callable[..., Any]] = {}
# str() must keep working for print, so its result is refused only where it is used as a value.
_PRINTED = re.compile(r"<Expr \w+[^<>]*>")
_ADVICE = (
    "To choose between values use fp.where, and for `and`, `or`, `not` use &, |, ~. "
    "For plain Python use fp.py_function, or Dataset.map_batches."
)
_ADVICE_ON_INDEXING = (
    "In place of table[x] or np.take, use fp.take(table, x). To compute with it, use operators, "
    "NumPy's ufuncs and fullpass's ops. For plain Python use fp.py_function, or "
    "Dataset.map_batches."
)


def _binary(name: str) -> tuple[Callable[..., "Expr"], Callable[..., "Expr"]]:
    return (lambda self, other: ufunc(name, self, other)), (
        lambda self, other: ufunc(name, other, self)
    )


class Expr:
    """A feature of one row, without a batch axis, while a function is being traced.

    It has operators and indexing, and takes NumPy's ufuncs. It has no value yet, so it cannot be
    used in `if` (see `fp.where`), `len` or a loop. Arithmetic on a null gives null.
    """

    __slots__ = ("_node",)

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or "string" or "binary"."""
        return public_dtype(self._node.type.dtype)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The size of each axis, None where it is not fixed."""
        return self._node.type.shape

    def __repr__(self) -> str:
        return f"<Expr {self._node.type}>"

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("subtract")
    __mul__, __rmul__ = _binary("multiply")
    __truediv__, __rtruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide")
    __mod__, __rmod__ = _binary("remainder")
    __pow__, __rpow__ = _binary("power")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift")
    __lt__, __le__ = _binary("less")[0], _binary("less_equal")[0]
    __gt__, __ge__ = _binary("greater")[0], _binary("greater_equal")[0]
    __eq__, __ne__ = _binary("equal")[0], _binary("not_equal")[0]  # type: ignore[assignment]

    def __neg__(self) -> "Expr":
        return ufunc("negative", self)

    def __pos__(self) -> "Expr":
        return ufunc("positive", self)

    def __abs__(self) -> "Expr":
        return ufunc("absolute", self)

    def __invert__(self) -> "Expr":
        return ufunc("invert", self)

    def __getitem__(self, index: Any) -> "Expr":
        if index is Ellipsis:
            return self
        return _index(self, index if isinstance(index, tuple) else (index,))

    def __array_ufunc__(
        self, function: np.ufunc, method: str, *args: Any, **options: Any
    ) -> "Expr":
        if method != "__call__" or options:
            self._refuse(f"given to {function.__name__} with a method or with options")
        return ufunc(function.__name__, *args)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if function not in NUMPY_FUNCTIONS:
            self._refuse(f"given to np.{function.__name__}")
        return NUMPY_FUNCTIONS[function](*args, **options)

    def _refuse(self, what: str, advice: str = _ADVICE) -> NoReturn:
        raise TraceError(
            f"A traced value cannot be {what}: {describe_node(self._node)} has no value yet. "
            + advice
        )

    def _refuse_conversion(self, target: str) -> NoReturn:
        """An array or a list that is indexed by a traced integer tries to convert it."""
        indexes = self._node.type.kind in "iu"
        self._refuse(f"converted to {target}", _ADVICE_ON_INDEXING if indexes else _ADVICE)

    def __bool__(self) -> NoReturn:
        self._refuse("used in `if`, `and`, `or` or `not`")

    def __iter__(self) -> NoReturn:
        self._refuse("iterated or unpacked")

    def __len__(self) -> NoReturn:
        self._refuse("given to len (fp.length gives its length)")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        self._refuse_conversion("an array")

    def __index__(self) -> NoReturn:
        self._refuse_conversion("a Python number")

    def __hash__(self) -> NoReturn:
        self._refuse("looked up in a dict or a set (see fp.isin and fp.apply_vocabulary)")

    def __format__(self, spec: str) -> str:
        if not self._node.type.constant:
            self._refuse("formatted (see fp.strings.join and fp.strings.as_string)")
        return repr(self)  # An analyzer's result, which functions ported from tft like to log.


def public_dtype(dtype: str) -> Any:
    return dtype if dtypes.kind(dtype) in "TS?O" else dtypes.to_numpy(dtype)


def lift(value: Value, dtype: str | None = None) -> Expr:
    """A concrete value as a constant, in `dtype` if that loses nothing."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, list | tuple) and has_expr(value):
        raise Error("A list of traced values is not one value. Join them with fp.stack.")
    if isinstance(value, str) and _PRINTED.search(value):
        raise Error(
            f"{show(value)} is how a traced value prints, not its text. "
            "Use fp.strings.as_string and fp.strings.join."
        )
    if type(value) in (int, float) and abs(value) < 2**64:  # Its text tells 0.0 from -0.0.
        return Expr(Node(_number_constant(value, dtype, repr(value))))
    return Expr(Node(_make_constant(value, dtype)))


def _make_constant(value: Value, dtype: str | None) -> Op:
    try:
        column = element_of(value)
        column = with_dtype(column, dtype) if dtype else column
    except DataError as error:
        raise Error(f"{show(value)} cannot be used here. {error}") from None
    return constant(column if column.type.kind in "TS" else column.copy()).op


@functools.lru_cache(256)
def _number_constant(value: float, dtype: str | None, _text: str) -> Op:
    return _make_constant(value, dtype)


def node_of(value: Value) -> Node:
    node = (value if isinstance(value, Expr) else lift(value))._node
    require_usable(node)
    return node


def apply(op: Op, *args: Value) -> Expr:
    nodes = [node_of(arg) for arg in args]
    op = op.pin(*nodes)
    concrete = None not in [node.value for node in nodes]
    if concrete and isinstance(op, Elementwise) and any(map(_is_ragged, nodes)):
        # Concrete lists broadcast as an element's do, not as constants.
        nodes = [Node(Constant(_as_row(n.value))) if n.type.levels else n for n in nodes]
        result = Node(op, *nodes).value
        assert result is not None
        return Expr(constant(result))
    return Expr(Node(op, *nodes, line=user_line()))


def _is_ragged(node: Node) -> bool:
    return any(level.ragged for level in node.type.levels)


def _as_row(column: Any) -> Column:
    row: Column = column.with_type(column.type.as_rows())
    return row


def operands(*values: Value, exact: bool = True) -> list[Expr]:
    """Python's numbers and None take their dtype from the other operands, as in NumPy 2.

    Beside a time, text is a time too.
    """
    if {*map(type, values)} == {Expr}:
        return list(values)
    weak = (bool, int, float, type(None))
    strong = [value if type(value) in weak else lift(value) for value in values]
    known = [node_of(value).type.dtype for value in strong if isinstance(value, Expr)]
    if any(dtypes.kind(dtype) in "Mm" for dtype in known):
        strong = [_time(v) if isinstance(v, str) else s for v, s in zip(values, strong)]
    return [lift(value, _weak_dtype(value, known, exact)) for value in strong]


def _time(text: str) -> np.datetime64:
    try:
        return np.datetime64(text)
    except ValueError:
        raise Error(f"{show(text)} is not a time. Write it as in '2024-01-31 18:30'.") from None


def _weak_dtype(value: Value, known: Sequence[str], exact: bool) -> str | None:
    if isinstance(value, Expr | np.generic) or not known:
        return None
    if value is None:
        return known[-1]
    return _number_dtype(value, tuple(known), exact)


@functools.lru_cache(256, typed=True)
def _number_dtype(value: float, known: tuple[str, ...], exact: bool) -> str | None:
    numeric = [dtypes.to_numpy(dtype) for dtype in known if dtypes.kind(dtype) in "biuf"]
    if not numeric:
        return None
    dtype = np.result_type(*numeric, value)
    if not exact and dtype.kind in "iu" and not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
        return None  # Comparing and dividing need no common dtype.
    return dtype.name


_WIDENING = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "divide")


def ufunc(name: str, *values: Value) -> Expr:
    if name == "matmul":
        return apply(MatMul(), *values)
    if name in ("equal", "not_equal") and any(value is None for value in values):
        raise Error("Nothing equals None, not even a null. Use fp.is_null.")
    args = operands(*values, exact=name not in _WIDENING)
    textual = len(args) == 2 and any(arg._node.type.kind in dtypes.TEXT for arg in args)
    return apply(CompareText(name) if textual else Ufunc(name), *args)


def axis_of(x: Expr, axis: int, user: str, extra: int = 0) -> int:
    rank = len(x.shape) + extra
    if not isinstance(axis, int | np.integer) or not -rank <= axis < rank:
        raise Error(f"{user} needs an axis {axis}, but {describe_node(x._node)} is {x._node.type}.")
    return int(axis) % rank


def _index(x: Expr, parts: tuple[Any, ...]) -> Expr:
    axis = 0
    for at, part in enumerate(parts):
        rank = len(x.shape)
        if part is Ellipsis:
            axis = max(axis, rank - sum(later is not None for later in parts[at + 1 :]))
            continue
        if part is None:
            x = apply(Expand(axis), x)
        elif isinstance(part, slice):
            x = _slice(x, axis_of(x, axis, "A slice"), part)
        else:
            index, axis = lift(part), axis_of(x, axis, "Indexing")
            if index._node.type.kind == "b":
                if axis:
                    raise Error("A bool mask can select only along the first axis.")
                index = apply(TruePositions(), index, x)
            x = Expr(take_by_index(node_of(x), axis, node_of(index), user_line()))
        axis += len(x.shape) - rank + (part is not None)
    return x


def _slice(x: Expr, axis: int, part: slice) -> Expr:
    step = 1 if part.step is None else part.step
    if not isinstance(step, int | np.integer) or not step:
        raise Error(f"A slice's step must be a constant integer other than 0, not {show(step)}.")
    if part.start is None and part.stop is None and step == 1:
        return x
    start = -OPEN * int(np.sign(step)) if part.start is None else part.start
    stop = OPEN * int(np.sign(step)) if part.stop is None else part.stop
    return apply(Slice(axis, int(step)), x, start, stop)


def has_expr(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        return not set(map(type, items)) <= {int, float, str, bytes} and any(map(has_expr, items))
    return isinstance(value, Expr)


def eager(function: Callable[P, Any]) -> Callable[P, Any]:
    """Given only concrete values, the function runs at once and gives concrete values."""

    @functools.wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> Any:
        result = function(*args, **options)
        if has_expr(args) or has_expr(options):
            return result
        if any(leaf._node.value is None for leaf in leaves(result).values()):
            return result
        return map_leaves(lambda _, leaf: to_value(leaf._node.value), result)

    return call
