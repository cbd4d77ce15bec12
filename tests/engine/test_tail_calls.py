import inspect
import runpy

import pytest

from clsweep.engine.tail_calls import is_only_returned

PRELUDE = """
from collections import namedtuple
from typing import NamedTuple

Pair = namedtuple("Pair", "a b")
class Typed(NamedTuple):
    a: object
class Reads(Pair):
    def __new__(cls, a, b):
        return super().__new__(cls, a, a)
def relay(call):
    return call()
def reads(call):
    return str(call())
def encode(call):
"""


def ask(encode):
    answers = []
    encode(lambda: answers.append(is_only_returned(inspect.currentframe().f_back, to=ask.__code__)) or 0)
    return answers


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return call()", True),
        ("return Pair(call(), str(1))", True),
        ("return Typed(a=relay(call))", True),
        ("é = call(\n); b = str(1); return Pair(é, b)", True),
        ("a: int = call(); return a", True),
        ("return reads(call)", False),
        ("return Reads(call(), 1)", False),
        ("return str(call())", False),
        ("return Pair(str(call()), 1)", False),
        ("return Pair(*[call(), 1])", False),
        ("return Pair(call(), 1).a", False),
        ("return Pair(a := call(), str(a))", False),
        ("return (lambda: call())()", False),
        ("Pair = divmod; return Pair(call(), 1)", False),
        ("a = call(); return Pair(a, str(a))", False),
        ("a = call(); b = a; return a", False),
        ("a = b = call(); str(b); return a", False),
        ("a = call(); a += 1; return a", False),
        ("a = call(); (lambda: a)(); return a", False),
        ("global a; a = call(); return a", False),
        ("encode.a = call(); return encode.a", False),
    ],
)
def test_a_result_that_other_code_could_read_is_not_only_returned(tmp_path, body, expected):
    (tmp_path / "own.py").write_text(f"{PRELUDE}    {body}\n", encoding="utf-8")
    encode = runpy.run_path(str(tmp_path / "own.py"))["encode"]
    assert {answer for _ in range(100) for answer in ask(encode)} == {expected}  # also once Python has specialised it


def test_code_without_its_source_is_not_trusted():
    assert ask(eval("lambda call: call()")) == [False]
