"""Parse `--channels`, which is written as in Python, without running any code."""

import argparse
import ast
from typing import Any


def parse_channels(text: str) -> Any:
    """Return the value of a literal that may also hold `slice(...)` and `Ellipsis`.

    >>> parse_channels("{'message': slice(8, 11), 'allies': (..., [1])}")
    {'message': slice(8, 11, None), 'allies': (Ellipsis, [1])}
    """
    try:
        return _convert_node(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError, ValueError, TypeError:
        example = "{'message': slice(8, 11)}"
        raise argparse.ArgumentTypeError(
            f'expected a dict such as "{example}", got {text!r}'
        ) from None


def _convert_node(node: Any) -> Any:
    match node:
        case ast.Dict(keys, values):
            return dict(zip(map(_convert_node, keys), map(_convert_node, values)))
        case ast.Tuple(elements):
            return tuple(map(_convert_node, elements))
        case ast.Call(ast.Name("slice"), arguments, []):
            return slice(*map(ast.literal_eval, arguments))
        case ast.Name("Ellipsis"):
            return ...
    return ast.literal_eval(node)
