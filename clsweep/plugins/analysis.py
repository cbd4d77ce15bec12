"""What a user's code may do, told from its text alone. Where the text leaves a doubt, the answer is that it may."""

import ast
from collections.abc import Iterator
from functools import cache

from clsweep.plugins.modules import Modules

_CONSTRUCTORS = ("__init__", "__post_init__")
#: Methods that change a container.
_GROWING = {"append", "extend", "insert", "update", "add", "setdefault", "pop", "remove", "clear"}
_REGISTERING = {"add_module", "register_module", "register_parameter", "setattr", "requires_grad_", "Parameter"}


@cache
def attributes_read(modules: Modules) -> frozenset[str]:
    """The names after a dot, or in quotes, less those of the learner's own `settings`."""
    nodes = [node for _, text in modules for node in ast.walk(ast.parse(text))]
    dotted = {node.attr for node in nodes if isinstance(node, ast.Attribute) and _name(node.value) != "settings"}
    asked = (node.args[1] for node in nodes if _calls(node, "getattr") and isinstance(node, ast.Call) and node.args[1:])
    return frozenset(dotted | {str(node.value) for node in asked if isinstance(node, ast.Constant)})


@cache
def changes_itself(modules: Modules) -> bool:
    """Whether it thaws a parameter, or changes an object after `__init__` other than by giving a tensor new values."""
    trees = [ast.parse(text) for _, text in modules]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    if any(map(_thaws, nodes)):
        return True
    buffers = {name for node in nodes for name in _assigned(node, "Buffer")}
    buffers |= {str(node.args[0].value) for node in nodes if _registers_a_buffer(node)}  # type: ignore[attr-defined]
    tensors = buffers | {name for node in nodes for name in _assigned(node, "Parameter", "uniform_parameter")}
    classes = (node for node in nodes if isinstance(node, ast.ClassDef))
    methods = [
        each for owner in classes for each in owner.body if getattr(each, "name", "__init__") not in _CONSTRUCTORS
    ]
    functions = [each for tree in trees for each in tree.body if isinstance(each, ast.FunctionDef)]
    return any(_changes(node, buffers, tensors) for each in (*methods, *functions) for node in ast.walk(each))


def _changes(node: ast.AST, buffers: set[str], tensors: set[str]) -> bool:
    if isinstance(node, ast.Call):
        owner = getattr(node.func, "value", None)
        grows = _name(node.func) in _GROWING and isinstance(owner, ast.Attribute | ast.Subscript)
        return grows or _name(node.func) in _REGISTERING
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        if isinstance(node, ast.Subscript):
            return isinstance(node.value, ast.Attribute) and node.value.attr not in {*tensors, "data", "weight", "bias"}
        return isinstance(node, ast.Attribute) and node.attr not in buffers
    return False


def _thaws(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and _calls(node, "requires_grad_"):
        values = [*node.args, *(each.value for each in node.keywords)]
    elif isinstance(node, ast.Assign) and "requires_grad" in map(_name, node.targets):
        values = [node.value]
    else:
        return False
    return not any(isinstance(each, ast.Constant) and each.value is False for each in values)


def _assigned(node: ast.AST, *makers: str) -> Iterator[str]:
    if isinstance(node, ast.Assign | ast.AnnAssign):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            pairs = zip(getattr(target, "elts", [target]), getattr(node.value, "elts", [node.value]), strict=False)
            yield from (_name(name) for name, value in pairs if _calls(value, *makers))


def _registers_a_buffer(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call)
        and _calls(node, "register_buffer")
        and any(isinstance(each, ast.Constant) for each in node.args[:1])
    )


def _calls(node: ast.AST | None, *names: str) -> bool:
    return isinstance(node, ast.Call) and _name(node.func) in names


def _name(node: ast.AST) -> str:
    """The last part of a dotted name."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
