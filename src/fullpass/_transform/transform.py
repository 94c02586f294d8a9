"""A fitted transform."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakSet

import pyarrow as pa

from fullpass._columns.arrow import to_schema
from fullpass._columns.column import Column
from fullpass._columns.nest import leaves, name_of
from fullpass._columns.to_python import copy_aliases, to_array, to_value
from fullpass._errors import Error, no_such, show
from fullpass._expr.expr import Expr, has_expr
from fullpass._expr.parsing import Spec
from fullpass._graph.digest import Digest
from fullpass._graph.node import Graph, Node, inputs_of, walk
from fullpass._graph.program import Program
from fullpass._io.files.paths import Path
from fullpass._mappers.vocabulary import get_num_buckets_for_transformed_feature
from fullpass._report import pages
from fullpass._stages.stage import Stage
from fullpass._transform import saved, summary, vocabularies
from fullpass._transform.folds import OutOfFold, warn_of_leakage
from fullpass._transform.inlining import in_every_row, inline
from fullpass._transform.inputs import pick_inputs, read_batch, read_context
from fullpass._transform.vocabularies import VOCABULARY, value_of


class Lines(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    __repr__ = str.__str__


class Transform:
    """A `preprocessing_fn` with the statistics and vocabularies that `fp.analyze` learned for it.

    Apply it with `dataset.map(transform)`, to columns with `transform(batch)`, or to one row with
    `apply_row`. All three give the same values. It is immutable, so threads may share it.

    >>> transform = fp.analyze(lambda row: {"x": row["x"] - fp.min(row["x"])}, {"x": [3, 5]})
    >>> transform({"x": [3, 10]})
    {'x': array([0, 7])}
    >>> transform.save("transform")
    >>> print(fp.Transform.load("transform").apply_row({"x": 4})["x"])
    1
    """

    def __init__(
        self,
        outputs: Mapping[str, Node],
        learned: Mapping[str, Mapping[str, Node]],
        passes: int,
        out_of_fold: Mapping[str, Node] | None = None,
        reused: Sequence[str] = (),
    ) -> None:
        self._outputs, self._learned = dict(outputs), learned
        self._out_of_fold = dict(out_of_fold or {})  # Only the outputs that differ.
        self._analyzed = WeakSet[Stage]()
        self._passes, self._reused = passes, tuple(reused)
        self._inputs = {name_of(key): type for key, type in inputs_of(outputs.values()).items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return from_nodes, (Graph(self._nodes()), self._passes, self._reused)

    def _nodes(self) -> dict[Any, Node]:
        learned = {
            (n, part): node for n, parts in self._learned.items() for part, node in parts.items()
        }
        variants = {OutOfFold(name): node for name, node in self._out_of_fold.items()}
        return {**self._outputs, **learned, **variants}

    def _with_nodes(self, nodes: Mapping[Any, Node]) -> "Transform":
        transform = from_nodes(nodes, self._passes, self._reused)
        transform._analyzed = self._analyzed
        return transform

    @cached_property
    def _program(self) -> Program[str]:
        return Program(self._outputs)

    def __call__(
        self, batch: Any, *rest: Expr, context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The outputs for `batch`: a dict of columns, or an Arrow, pandas or Polars table.

        Each output is a NumPy array, or a `Ragged` if its rows differ in length. A null comes out
        as NaN among floats, None among strings and NaT among times; among integers or bools it is
        an error. `Dataset.map` passes a traced element, with a tuple's other parts in `rest`.

        `context` is one row, such as the user's features, that holds for all rows of the batch.
        What depends only on it is computed once. No feature may be in both.

        >>> def match(row):
        ...     return {"seen": fp.reduce_any(row["history"] == row["ad"])}
        >>> transform = fp.analyze(match, {"history": [[1], []], "ad": [1, 2]})
        >>> transform({"ad": [7, 8, 9]}, context={"history": [9, 7]})
        {'seen': array([ True, False,  True])}
        """
        batch = (batch, *rest) if rest else batch
        shared = {} if context is None else read_context(context, batch, self._program)
        needed = {n: t for n, t in self._inputs.items() if (n,) not in shared}
        if has_expr(batch):
            warn_of_leakage(self._out_of_fold, self._analyzed)
            given = {name_of(key): value for key, value in leaves(batch).items()}
            nodes = pick_inputs(given, needed) | in_every_row(shared, given, needed)
            return inline(self._outputs, self._inputs, {n: nodes[n] for n in self._inputs}, given)
        block = read_batch(batch, needed)
        columns = self._program.run(block.with_columns(block.columns | shared), shared)
        return {name: to_array(column, name) for name, column in copy_aliases(columns).items()}

    def apply_row(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs for one row, as scalars and arrays. Any number of threads may call it.

        `row` is a dict of features. Pass None for a missing value: an absent key is an error. Keys
        that the transform does not need are ignored. A null output is None, or NaN if a float.

        >>> def impute(row):
        ...     return {"x": fp.fill_null(row["x"], fp.mean(row["x"]))}
        >>> print(fp.analyze(impute, {"x": [1.0, 3.0]}).apply_row({"x": None})["x"])
        2.0
        """
        result = self._program.run_row(row)
        if result is not None:
            return result
        if not isinstance(row, Mapping):
            raise Error(f"apply_row takes a dict of one element's features, not {show(row)}.")
        return self.apply_row(pick_inputs(row, self._inputs))

    def explain(self) -> str:
        """The plan that the runtime runs: its inputs, constants, steps and outputs, a line each.

        >>> print(fp.analyze(lambda row: {"y": row["x"] - fp.min(row["x"])}, {"x": [3]}).explain())
        %0 = input 'x' : int64
        %2 = subtract(%0, 3) : int64
        output 'y' = %2
        """
        inputs = list(map(name_of, self._program.types))
        return Lines("\n".join(self._program.plan.lines(inputs, list(self._outputs))))

    def _names(self, names: Iterable[str] | str) -> list[str]:
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            if name not in self._outputs:
                raise Error(no_such("output", name, self._outputs))
        return names

    def select(self, names: Iterable[str] | str) -> "Transform":
        """A transform with only the outputs in `names`, which needs only their inputs.

        Every vocabulary can still be looked up by its name.
        """
        if not (outputs := {name: self._outputs[name] for name in self._names(names)}):
            raise Error("A transform needs at least one output.")
        variants = {OutOfFold(n): node for n, node in self._out_of_fold.items() if n in outputs}
        used, known = set(walk([*outputs.values(), *variants.values()])), self._vocabularies()
        learned = {
            (name, part): node
            for name, parts in self._learned.items()
            for part, node in parts.items()
            if node in used or name.removesuffix(VOCABULARY) in known
        }
        return self._with_nodes({**outputs, **learned, **variants})

    def drop(self, names: Iterable[str] | str) -> "Transform":
        """A transform without the outputs in `names`, such as the label in serving."""
        dropped = set(self._names(names))
        return self.select(name for name in self._outputs if name not in dropped)

    def out_of_fold(self) -> "Transform":
        """The transform for the analyzed rows themselves, in which no row sees its own label.

        Each `fp.target_encode` then leaves the row's fold out of its sum, count and prior, so it
        needs its `fold_key` as an input. Every other output is the same.

        >>> def encode(row):
        ...     return {"y": fp.target_encode(row["ad"], row["y"], fold_key=row["id"], smoothing=0)}
        >>> data = {"id": [1, 3], "ad": ["a", "a"], "y": [0, 1]}
        >>> fp.analyze(encode, data).out_of_fold()(data)
        {'y': array([1., 0.], dtype=float32)}
        """
        nodes = {key: node for key, node in self._nodes().items() if type(key) is not OutOfFold}
        return self._with_nodes(nodes | self._out_of_fold)

    def with_table(self, name: str, table: Any) -> "Transform":
        """A transform in which `table` replaces the side table `name`. Nothing is analyzed again.

        `table` is any data that `fp.lookup` takes. It needs the key and the columns that the
        outputs use, in types that convert to the old ones without loss.

        >>> def join(row):
        ...     return fp.lookup(row["id"], {"id": [1], "price": [9.5]}, on="id", name="items")
        >>> transform = fp.analyze(join, {"id": [1]})
        >>> transform.with_table("items", {"id": [2], "price": [4.0]})({"id": [1, 2]})
        {'price': array([nan,  4.])}
        """
        # It loads the datasets, which a server that only applies the transform need not import.
        from fullpass._transform.side_tables import replace_table

        return self._with_nodes(replace_table(self._nodes(), name, table))

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Write the transform to the folder `path`, which appears whole or not at all.

        `overwrite` allows it to replace a saved transform, but never any other folder.
        """
        saved.save(
            path,
            overwrite,
            self._outputs,
            self._learned,
            self._passes,
            self._out_of_fold,
            self.fingerprint,
        )

    @staticmethod
    def load(path: Path, functions: Mapping[str, Callable[..., Any]] | None = None) -> "Transform":
        """Read the transform that `save` wrote to the folder `path`.

        A `py_function` is saved only by its name, so `functions` maps each such name to its code.
        """
        functions = {} if functions is None else functions
        if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
            raise Error(f"functions must be a dict of functions by name, not {show(functions)}.")
        return Transform(*saved.load(path, functions))

    @staticmethod
    def from_tft(
        path: Path, *, outputs: Iterable[str] | str | None = None, features: Spec | None = None
    ) -> "Transform":
        """Import a transform that tf.Transform fitted. It needs no TensorFlow.

        The result gives TensorFlow's answers, and takes rows as `read_examples` gives them under
        the raw feature spec. Sparse and ragged outputs are lists. An output that cannot be
        computed exactly from its own row is refused, by an error that names all of them.

        Args:
            path: The folder that holds `transform_fn`, as `tft_beam.WriteTransformFn` wrote it.
            outputs: The names of the outputs to import; by default, all.
            features: The raw feature spec; by default, that of the folder's `metadata`.
        """
        from fullpass._tft.importing import import_nodes  # Too slow to import for every server.

        return from_nodes(import_nodes(path, outputs, features), 0)

    @property
    def input_schema(self) -> pa.Schema:
        """The features that the outputs need. Any others are ignored."""
        return to_schema({(name,): type for name, type in self._inputs.items()})

    @property
    def output_schema(self) -> pa.Schema:
        """The name and type of each output."""
        return to_schema({(name,): node.type for name, node in self._outputs.items()})

    @property
    def statistics(self) -> dict[str, dict[str, Any]]:
        """What each analyzer learned, such as {"fare/moments": {"mean": ..., "var": ...}}.

        A vocabulary shows its size here, and its tokens in `vocabulary_by_name`.
        """
        known = self._vocabularies()
        return {
            name: {"size": len(value_of(parts["tokens"]).values)}
            if name.removesuffix(VOCABULARY) in known and "tokens" in parts
            else {part: to_value(value_of(node).copy()) for part, node in parts.items()}
            for name, parts in self._learned.items()
        }

    @property
    def reused_spans(self) -> list[str]:
        """The spans whose first pass came wholly from the cache. It is empty after `load`."""
        return list(self._reused)

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes exactly when the graph or a learned value does."""
        variants = sorted(self._out_of_fold.items())
        return Digest().of(
            sorted(self._outputs.items()), sorted(self._vocabularies().items()), *variants
        )

    def _vocabularies(self) -> dict[str, dict[str, Column]]:
        """Without what only the next refit reads, which is no part of the fingerprint."""
        kept = "first_bucket", "frequencies", "tokens"
        return {
            name: {part: value_of(parts[part]) for part in kept if part in parts}
            for name, parts in vocabularies.find_vocabularies(self._learned).items()
        }

    def _vocabulary(self, name: str) -> dict[str, Column]:
        if name not in (known := self._vocabularies()):
            raise Error(no_such("vocabulary", name, known))
        return known[name]

    def vocabulary_by_name(self, vocab_filename: str) -> list[Any]:
        """The tokens of a vocabulary, in the order of their ids and without gaps.

        `vocab_filename` is the name that the vocabulary was given, or else that of its feature.
        After a refit a token's position here need not be its id: `decode` finds an id's token.
        """
        tokens: list[Any] = to_value(self._vocabulary(vocab_filename)["tokens"]).tolist()
        return tokens

    def vocabulary_frequencies_by_name(self, vocab_filename: str) -> list[float]:
        """Each token's count or score in the vocabulary `vocab_filename`; -1 if it is reserved.

        The vocabulary must have been made with `store_frequency=True`. The order is that of
        `vocabulary_by_name`, so after a refit use `decode`, not an id, to find a token.
        """
        if "frequencies" not in (parts := self._vocabulary(vocab_filename)):
            raise Error(
                f"Vocabulary {vocab_filename!r} has no frequencies. Pass store_frequency=True."
            )
        frequencies: list[float] = parts["frequencies"].values.tolist()
        return frequencies

    def vocabulary_size_by_name(self, vocab_filename: str) -> int:
        """The number of tokens in `vocab_filename`, without any out-of-vocabulary buckets.

        After a refit, ids may be larger: see `num_buckets_for_transformed_feature` and `decode`.
        """
        return len(self._vocabulary(vocab_filename)["tokens"].values)

    def reassigned_ids(self, vocab_filename: str) -> list[int]:
        """The sorted ids that this analysis gave to a new token, and that an earlier one once had.

        These rows of the embedding table of the vocabulary `vocab_filename` must be reset. There
        are none unless `evict_after` has freed ids.
        """
        self._vocabulary(vocab_filename)
        node = self._learned[vocab_filename + VOCABULARY].get("reassigned")
        return [] if node is None else list(value_of(node).values.tolist())

    def decode(self, output: str, ids: Any) -> Any:
        """The tokens that `ids` stand for in the output `output`, in the shape of `ids`.

        One id gives a token, a list or an array gives an array of objects, and a `Ragged` gives a
        `Ragged`. An id that no token has gives None: a bucket, a default, a free id or a null.

        >>> def to_ids(row):
        ...     return {"id": fp.compute_and_apply_vocabulary(row["tag"], num_oov_buckets=1)}
        >>> first = fp.analyze(to_ids, {"tag": ["a", "a", "b"]})
        >>> fp.analyze(to_ids, {"tag": ["c"]}, previous=first).decode("id", [0, 1, 2, 3])
        array(['a', 'b', None, 'c'], dtype=object)
        """
        [name] = self._names([output])
        return vocabularies.decode(name, self._outputs[name], ids)

    def num_buckets_for_transformed_feature(self, name: str) -> int:
        """One more than the largest id of the output `name`: the size of its embedding table."""
        count = get_num_buckets_for_transformed_feature(Expr(self._outputs[self._names(name)[0]]))
        return int(value_of(count._node).values[0])

    def __repr__(self) -> str:
        return summary.as_text(summary.summarize(self._outputs, self._passes, self._reused))

    def _repr_html_(self, title: str = "Transform") -> pages.Html:
        return summary.as_html(summary.summarize(self._outputs, self._passes, self._reused), title)

    def to_html(self, title: str = "Transform") -> str:
        """A self-contained HTML page of what was learned, headed `title`. It runs no script."""
        return pages.page(title, self._repr_html_(title))


def from_nodes(nodes: Mapping[Any, Node], passes: int, reused: Sequence[str] = ()) -> Transform:
    """The keys are an output's name, an `OutOfFold`, or (statistic, part)."""
    learned: dict[str, dict[str, Node]] = {}
    for key, node in nodes.items():
        if isinstance(key, tuple):
            learned.setdefault(key[0], {})[key[1]] = node
    outputs = {key: node for key, node in nodes.items() if isinstance(key, str)}
    variants = {key.output: node for key, node in nodes.items() if isinstance(key, OutOfFold)}
    return Transform(outputs, learned, passes, variants, reused)
