"""The author's own statements, reused to compute the constants that a dual needs."""

import ast
import builtins
import contextlib
import dis
import inspect
import io
import sys
import sysconfig
import textwrap
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cvxpy as cp

import svmopt
from svmopt.modeling.programs import Program
from svmopt.modeling.rules import Scores

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), f"{Path(svmopt.__file__).parent}/")
MISSING = object()
Frames = list[tuple[types.CodeType, dict[str, Any]]]


class Source:
    """The top-level statements of a function. It has none if its source cannot be read."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.parameters = list(inspect.signature(function).parameters)
        self.locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self.globals = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
        try:
            self.text = textwrap.dedent(inspect.getsource(function))
            definition = ast.parse(self.text).body[0]
        except (OSError, SyntaxError):
            definition = ast.Pass()
        statements = definition.body if isinstance(definition, ast.FunctionDef) else []
        self.body = [single for statement in statements for single in _one_by_one(statement)]

    def expressions(self) -> list[str]:
        """Every expression that the function computes, the shortest first."""
        kinds = (ast.Call, ast.BinOp, ast.UnaryOp, ast.Subscript, ast.Attribute, ast.Compare, ast.IfExp, ast.List)
        nodes = [node for statement in self.body for node in ast.walk(statement)]
        effects = [node.value for node in nodes if isinstance(node, ast.Expr)]
        found = {ast.unparse(n) for n in nodes if isinstance(n, kinds) and n not in effects and not _leaves_early(n)}
        return sorted(found, key=lambda text: (len(text), text))

    def needed(self, expression: str) -> frozenset[int] | None:
        """The statements that an expression depends on, or None if a module of its own could not run them."""
        names = _free_names(ast.parse(expression))
        chosen: set[int] = set()
        while more := {n for n, s in enumerate(self.body) if n not in chosen and _changed(s) & names & self.locals}:
            chosen |= more
            names = names.union(*(_free_names(self.body[number]) for number in more))
        if any(_leaves_early(self.body[number]) for number in chosen):
            return None
        return frozenset(chosen) if all(self._import(name) is not None for name in names - self.locals) else None

    def lines(self, statements: Iterable[int]) -> list[str]:
        chosen = (self.body[number] for number in sorted(statements))
        pieces = (ast.get_source_segment(self.text, s, padded=True) or ast.unparse(s) for s in chosen)
        return [line for piece in pieces for line in textwrap.dedent(piece).splitlines()]

    def definition(self, name: str) -> str:
        """What a local is set to, if one plain assignment does it."""
        match [statement for statement in self.body if name in _changed(statement)]:
            case [ast.Assign(targets=[ast.Name()], value=value)]:
                return ast.unparse(value)
        return ""

    def describe(self, name: str) -> str:
        """A local's meaning, for the list of symbols."""
        steps = [ast.unparse(statement) for statement in self.body if name in _changed(statement)]
        if 0 < len(self.definition(name)) <= 90:
            return f"`{self.definition(name)}`"
        short = len("".join(steps)) <= 90 and "\n" not in "".join(steps)
        return f"set by `{'; '.join(steps)}`" if steps and short else "as the primal computes it"

    def imports(self, code: str) -> set[str]:
        """The lines that give `code` the author's globals."""
        names = (_free_names(ast.parse(code)) & self.globals.keys()) - self.locals
        return {line for name in names if (line := self._import(name))}

    def _import(self, name: str) -> str | None:
        if name not in self.globals:
            return "" if hasattr(builtins, name) else None
        value = self.globals[name]
        if isinstance(value, types.ModuleType):
            return f"import {name}" if value.__name__ == name else f"import {value.__name__} as {name}"
        if isinstance(value, int | float | str) and type(value).__module__ == "builtins":
            return f"{name} = {value!r}"
        module, original = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
        if module.startswith("svmopt.") and getattr(svmopt, original, MISSING) is value:
            module = "svmopt"
        if module == "__main__" or getattr(sys.modules.get(module), original, MISSING) is not value:
            return None
        return f"from {module} import {original}" + (f" as {name}" if name != original else "")

    def run(self, statements: Iterable[int], arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The names that these statements leave behind. One that fails here defines nothing."""
        namespace = self.globals | dict(arguments)
        for number in sorted(statements):
            if not _leaves_early(self.body[number]):
                with _quietly():
                    exec(compile(ast.Module([self.body[number]], []), "<primal>", "exec"), namespace)
        return namespace

    def evaluate(self, expression: str, namespace: dict[str, Any]) -> Any:
        """The value, or MISSING if the expression fails or involves the problem's unknowns."""
        if not any(_is_unknown(namespace.get(name)) for name in _free_names(ast.parse(expression))):
            with _quietly():
                return eval(expression, namespace)
        return MISSING


@contextlib.contextmanager
def watching_locals(frames: Frames) -> Iterator[None]:
    """Collect the code and the locals of each of the author's functions that returns or yields meanwhile."""

    def watch(frame: types.FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if event == "return" and not code.co_name.startswith(("<", "__")):
            theirs = str(frame.f_globals.get("__name__")).startswith("svmopt_")
            if theirs or not code.co_filename.startswith((*_LIBRARIES, "<frozen")):
                frames.append((code, dict(frame.f_locals)))

    previous = sys.getprofile()
    if previous is None:  # a profiler that is running could not be put back; names are only a nicety
        sys.setprofile(watch)
    try:
        yield
    finally:
        if previous is None:
            sys.setprofile(None)


def may_branch(frames: Frames) -> bool:
    """Whether any of these functions has a branch or a loop, and data or parameters that could steer it."""
    return any(
        any("JUMP" in step.opname for step in dis.get_instructions(code))
        and not all(isinstance(value, str) or _is_unknown(value) for value in held.values())
        for code, held in frames
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Pieces of a function, run out of their context, may fail, warn or print. None of it is the author's fault."""
    with (
        contextlib.suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        yield


def _one_by_one(statement: ast.stmt) -> list[ast.stmt]:
    """`a, b = x, y` as two statements, so that a dual can take one without the other."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values) as value):
            plain = all(isinstance(t, ast.Name) for t in targets) and not any(
                isinstance(v, ast.Starred) for v in values
            )
            if plain and len(targets) == len(values) and not _changed(statement) & _free_names(value):
                singles = [
                    ast.copy_location(ast.Assign([t], v), statement) for t, v in zip(targets, values, strict=True)
                ]
                for single in singles:
                    single.end_lineno = single.end_col_offset = None  # it has no text of its own
                return list(singles)
    return [statement]


def _is_unknown(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_is_unknown, value.values() if isinstance(value, dict) else value))
    if isinstance(value, cp.Expression):
        return bool(value.variables())
    return isinstance(value, Scores | Program | cp.Constraint)


def _leaves_early(tree: ast.AST) -> bool:
    if isinstance(tree, ast.FunctionDef | ast.Lambda):
        return False
    return isinstance(tree, ast.Return | ast.Yield | ast.YieldFrom) or any(
        map(_leaves_early, ast.iter_child_nodes(tree))
    )


def _free_names(tree: ast.AST) -> set[str]:
    nodes = list(ast.walk(tree))
    inner = {name for node in nodes if isinstance(node, ast.comprehension) for name in _free_names(node.target)}
    inner |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    return {node.id for node in nodes if isinstance(node, ast.Name)} - inner


def _changed(tree: ast.AST) -> set[str]:
    """The names that a statement may assign, or alter in place."""
    match tree:
        case ast.FunctionDef(name=name):
            return {name}
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return {(alias.asname or alias.name).partition(".")[0] for alias in aliases}
        case ast.comprehension():
            return set()
        case ast.Name(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return _owner(tree)
        case ast.Expr(value=ast.Call(func=called, args=arguments)):  # Q.sort(), or np.fill_diagonal(Q, 0)
            return _owner(called) | _owner(arguments[0]) if arguments else _owner(called)
    return set().union(*map(_changed, ast.iter_child_nodes(tree)))


def _owner(node: ast.AST) -> set[str]:
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()
