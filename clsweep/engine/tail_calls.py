"""Whether the result of a call under way can reach no code before it is returned."""

import ast
import linecache
from functools import lru_cache
from types import CodeType, FrameType


def is_only_returned(frame: FrameType | None, to: CodeType) -> bool:
    """Whether each function from `frame` up to `to` returns what it is waiting for, bare or in a named tuple."""
    while frame is not None and frame.f_code is not to:
        wrappers = _wrappers(frame.f_code, frame.f_code.co_filename, frame.f_lasti)
        if wrappers is None or not all(_is_named_tuple(frame.f_globals.get(name)) for name in wrappers):
            return False
        frame = frame.f_back
    return frame is not None


def _is_named_tuple(value: object) -> bool:
    """A subclass of one is not, since it may have a `__new__` of its own."""
    return isinstance(value, type) and value.__bases__ == (tuple,) and "_fields" in vars(value)


@lru_cache(1024)
def _wrappers(code: CodeType, file: str, instruction: int) -> set[str] | None:
    """The globals that are called on this call's result as it is returned. None if it may go anywhere else."""
    _, last_line, _, last_column = list(code.co_positions())[instruction // 2]
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # an installed file that has been edited since
        return None
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    calls = (node for node in nodes if isinstance(node, ast.Call))
    if not (call := next((n for n in calls if (n.end_lineno, n.end_col_offset) == (last_line, last_column)), None)):
        return None
    uses: list[ast.AST] = [call]
    match parents[call]:
        case ast.Assign(targets=[ast.Name(variable)]) | ast.AnnAssign(target=ast.Name(variable)):
            if variable not in code.co_varnames or variable in code.co_cellvars:  # a global, or a closure's
                return None
            function = parents[call]
            while not isinstance(function, ast.FunctionDef) and function in parents:
                function = parents[function]
            names = (node for node in ast.walk(function) if isinstance(node, ast.Name) and node.id == variable)
            uses = [name for name in names if isinstance(name.ctx, ast.Load) or type(parents[name]) is ast.AugAssign]
    wrappers = set()
    for use in uses:
        outer = parents[parents[use]] if isinstance(parents[use], ast.keyword) else parents[use]
        match outer:
            case ast.Call(func=ast.Name(name)) if name not in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                wrappers.add(name)
                outer = parents[outer]
        if not isinstance(outer, ast.Return):
            return None
    return wrappers
