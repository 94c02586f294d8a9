"""The public names and their signatures, read from the package.

After adding one, run this file: it rewrites public_api.txt and the manual's API reference.
"""

import dataclasses
import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import numpy as np

import fullpass as fp

HERE = Path(__file__).parent
MODULES = {  # Each with the package that it needs.
    "fullpass": "fullpass",
    "fullpass.strings": "fullpass",
    "fullpass.time": "fullpass",
    "fullpass.ranking": "fullpass",
    "fullpass.torch": "torch",
    "fullpass.onnx": "onnx",
    "fullpass.beam": "apache_beam",
    "fullpass.ray": "ray",
}
# By the start of the module that defines a name: a heading, and the page that explains it.
SECTIONS = {
    "_transform": ("Analysis", "transforms.md"),
    "_mappers": ("Analyzers and mappers", "functions.md"),
    "_expr.features": ("Parsing", "parsing.md"),
    "_expr.parsing": ("Parsing", "parsing.md"),
    "_expr": ("Ops", "functions.md#ops"),
    "strings": ("Strings", "functions.md#strings"),
    "time": ("Times", "functions.md#times"),
    "_dataset.readers": ("Readers", "files.md"),
    "_dataset": ("Datasets", "datasets.md"),
    "_columns": ("Datasets", "datasets.md"),
    "_stages": ("Iterators", "training.md#resuming"),
    "ranking": ("Ranking", "ranking.md"),
    "_describe.comparison": ("Drift and skew", "drift.md"),
    "_describe": ("Descriptions", "command-line.md#describing-data"),
    "torch": ("PyTorch", "training.md#pytorch"),
    "onnx": ("ONNX", "serving.md#with-onnx"),
    "beam": ("Beam and Ray", "scaling.md"),
    "ray": ("Beam and Ray", "scaling.md"),
    "_errors": ("Errors", "files.md#damage"),
}
# The library makes these, so their constructors are no promise.
MADE_FOR_YOU = {"Comparison", "Dataset", "Description", "DatasetIterator", "Expr", "Transform"}
INTRODUCTION = """# API reference

`fp` is `import fullpass as fp`. Every name and argument here keeps working in later releases. A
name that starts with `_` is private. `help()` on a name explains its arguments and what it does
with missing values, often with an example.
"""


class Shown(str):
    __repr__ = str.__str__


def parameters_of(function):
    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and (callable(default) or "0x" in repr(default)):
            default = Shown(getattr(default, "__name__", "..."))
        elif isinstance(default, np.dtype):
            default = str(default)
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([plain(p) for p in parameters if p.name != "self"]))


def summary_of(value):
    """The docstring's first paragraph. Arguments and examples are left to help()."""
    first = re.split(r"\n\s*(?:\n|Args:|>>>)", (value.__doc__ or "").strip())[0]
    return " ".join(first.split())


def members_of(name, cls):
    inherited = issubclass(cls, Exception) or cls.__name__ in MADE_FOR_YOU
    yield name + ("" if inherited else parameters_of(cls)), summary_of(cls)
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("fullpass.")]
    members = {key: value for base in ours for key, value in vars(base).items() if key[0] != "_"}
    if cls.__name__ in MADE_FOR_YOU and dataclasses.is_dataclass(cls):
        yield from (
            (f"{name}.{f.name}", "")
            for f in dataclasses.fields(cls)
            if f"`{f.name}`" in cls.__doc__
        )
    for key, member in sorted(members.items()):
        if isinstance(member, property | cached_property):
            yield f"{name}.{key}", summary_of(member)
        elif inspect.isroutine(member):
            yield f"{name}.{key}{parameters_of(getattr(cls, key))}", summary_of(getattr(cls, key))


def entries_of(module_name):
    """The home, the signature and the summary of each public name."""
    module = importlib.import_module(module_name)
    prefix = module_name if MODULES[module_name] != "fullpass" else "fp" + module_name[8:]
    values = {f"{prefix}.{name}": getattr(module, name) for name in sorted(module.__all__)}
    if module is fp:
        values["iter(dataset)"] = type(iter(fp.Dataset.range(0)))
    for name, value in values.items():
        home = (value.__module__ if module is fp and callable(value) else module_name)[9:]
        if inspect.isclass(value):
            yield from ((home, *member) for member in members_of(name, value))
        elif callable(value):
            yield home, name + parameters_of(value), summary_of(value)
        elif not inspect.ismodule(value):
            yield home, f"{name} = {value!r}", ""


def listing(module_name):
    return [signature for _, signature, _ in entries_of(module_name)]


def flags():
    from fullpass._cli.main import main

    return [
        f"fullpass {name} {' '.join(sorted(flag for p in command.params for flag in p.opts))}"
        for name, command in sorted(main.commands.items())
    ]


def reference():
    rows = {section: [] for section in SECTIONS.values()}
    for module_name in MODULES:
        for home, signature, summary in entries_of(module_name):
            section = next(SECTIONS[start] for start in SECTIONS if home.startswith(start))
            rows[section].append(f"- `{signature}`" + (f"  \n  {summary}" if summary else ""))
    return INTRODUCTION + "".join(
        f"\n## {title}\n\nSee [the manual]({page}).\n\n" + "\n".join(lines) + "\n"
        for (title, page), lines in rows.items()
    )


if __name__ == "__main__":
    lines = [line for module_name in MODULES for line in listing(module_name)] + flags()
    (HERE / "public_api.txt").write_text("\n".join(lines) + "\n")
    (HERE.parent / "docs/api.md").write_text(reference())
