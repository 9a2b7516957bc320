"""The wrapper around every public function and method.

Types are looked at only once a call has failed, so whatever works is never refused for its type.
"""

import functools
import inspect
import operator
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Integral, Real
from types import UnionType
from typing import TYPE_CHECKING, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from ergodica.errors import ArgumentError, ErgodicaError, MissingAttributeError, ModelError
from ergodica.mistakes import advice

Function = TypeVar("Function", bound=Callable[..., Any])

RAW_ERRORS = (AttributeError, LookupError, NotImplementedError, TypeError, ValueError)
_KINDS = {"int": "a whole number", "float": "a number", "bool": "True or False", "str": "a string"}
_KINDS |= {"PathLike": "a path", "Callable": "a function", "NoneType": "None"}
_KINDS |= {"Target": "an eg.Model or an eg.Density", "Iterable": "a list", "Mapping": "a dict"}


def explained(function: Function) -> Function:
    """`function`, or a class by its constructor, with mistakes in a call refused in plain words.

    Where it takes an `int`, it is given Python's own, whatever integer it was called with.
    """
    if isinstance(function, type):
        function.__init__ = explained(function.__init__)  # type: ignore[misc]
        return function
    signature = Signature(function)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        call = signature.bind(arguments, keywords)
        try:
            return function(*call.args, **call.kwargs)
        except ErgodicaError:
            raise
        except RAW_ERRORS as error:
            if refusal := signature.explain(call, error):
                raise refusal from error
            raise

    return wrapper  # type: ignore[return-value]


class ExplainedResult:
    """The fits' base class: it wraps their methods in `explained`, and advises on missing ones."""

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, explained(member))

    if not TYPE_CHECKING:  # to which any name would then be an attribute

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)  # which raises its own error again
            known = [own for own in dir(self) if not own.startswith("_")]
            cure = advice.FOR_ATTRIBUTES.get(name) or advice.guess(name, known)
            cure = cure or f"It has {', '.join(known)}."
            raise MissingAttributeError(f"This {type(self).__name__} has no `{name}`. {cure}")


class Signature:
    """A function's parameters. `**options: Unpack[SomeTypedDict]` allows only that dict's keys."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        self._advice = advice.FOR_CALLS.get(function.__name__, "")
        name = function.__qualname__.removesuffix(".__init__")
        self._name = function.__name__ if "." in name else f"eg.{name}"
        self._hints: dict[str, Any] = {}
        self._takes_any_keyword = False
        for name, parameter in self._signature.parameters.items():
            if parameter.kind != parameter.VAR_KEYWORD:
                self._hints[name] = parameter.annotation
            elif options := get_args(parameter.annotation):
                self._hints |= get_type_hints(options[0])
            else:
                self._takes_any_keyword = True
        self._hints.pop("self", None)

    def bind(self, arguments: tuple, keywords: dict[str, Any]) -> inspect.BoundArguments:
        if not self._takes_any_keyword:
            for keyword in keywords.keys() - self._hints.keys():
                raise self._refusal(
                    f"{keyword} does not apply to {self._name}, which takes "
                    f"{', '.join(self._hints) or 'nothing'}.",
                    advice.guess(keyword, self._hints),
                )
        try:
            call = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise self._refusal(f"The call is {self._usage()}: {error}.") from None
        call.arguments.update(self._with_plain_integers(call.arguments))
        return call

    def explain(self, call: inspect.BoundArguments, error: Exception) -> ErgodicaError | None:
        """The refusal that replaces `error`, or None if it does not seem the caller's fault."""
        if _is_users_class(type(error)):
            return None  # A class of the caller's own is there to be caught.
        cause = advice.cause_of(error)
        if cure := advice.for_complaint(error):
            return ModelError(f"{cause} {cure}")
        if frame := _users_frame(error):
            return ModelError(
                f"Your function `{frame.name}`, at line {frame.lineno}, raised {cause}"
            )
        for name, value in call.arguments.items():
            kinds = _classes(self._hints.get(name, Any))
            is_variadic = self._signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
            if not is_variadic and not any(_is_a(value, kind) for kind in kinds):
                wanted = " or ".join(_KINDS.get(x.__name__, f"a {x.__name__}") for x in kinds)
                return self._refusal(
                    f"{name} must be {wanted}, but is of type {type(value).__name__}. The call is "
                    f"{self._usage()}."
                )
        cure = self._advice or advice.for_numbers(error)
        return ArgumentError(f"{self._name} met {cause} {cure}") if cure else None

    def _with_plain_integers(self, values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            parameter = self._signature.parameters.get(name)
            takes_int = int in _classes(self._hints.get(name, Any))
            if parameter and parameter.kind == parameter.VAR_KEYWORD:
                value = dict(self._with_plain_integers(value))
            elif parameter and parameter.kind == parameter.VAR_POSITIONAL:
                value = tuple(map(_plain_integer, value)) if takes_int else value
            elif takes_int:
                value = _plain_integer(value)
            yield name, value

    def _usage(self) -> str:
        """The call as text: its positional arguments, and then its keywords."""
        parameters = [own for own in self._signature.parameters.values() if own.name != "self"]
        placed = [own for own in parameters if own.kind < own.KEYWORD_ONLY]
        names = ["*" * (own.kind == own.VAR_POSITIONAL) + own.name for own in placed]
        names += [f"{name}=…" for name in list(self._hints)[len(placed) :]]
        return f"{self._name}({', '.join(names)})"

    def _refusal(self, *sentences: str) -> ArgumentError:
        return ArgumentError(" ".join(filter(None, [*sentences, self._advice])))


def _classes(hint: Any) -> list[Any]:
    """The classes that an annotation allows, without their type parameters."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
    return [get_origin(member) or member for member in members]


def _is_a(value: Any, kind: Any) -> bool:
    if kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type):
        return True
    broader: dict[type, type] = {int: Integral, float: Real, bool: Integral}
    return isinstance(value, broader.get(kind, kind))


def _plain_integer(value: Any) -> Any:
    """A NumPy or JAX integer as Python's, which cannot overflow and which JSON can store."""
    with suppress(TypeError):
        return value if isinstance(value, bool) else operator.index(value)
    return value


def _users_frame(error: Exception) -> traceback.FrameSummary | None:
    """The innermost call of the user's own code."""
    found = None
    for frame, line in traceback.walk_tb(error.__traceback__):
        code, module = frame.f_code, frame.f_globals
        if _is_users(module.get("__name__", ""), module.get("__file__") or code.co_filename):
            found = traceback.FrameSummary(code.co_filename, line, code.co_name)
    return found


def _is_users_class(kind: type) -> bool:
    file = getattr(inspect.getmodule(kind), "__file__", "")
    return kind.__module__ == "__main__" or (bool(file) and _is_users(kind.__module__, file))


def _is_users(module: str, file: str) -> bool:
    """Whether a module is the user's: neither part of this package nor of an installed one."""
    is_installed = "-packages" in file or file.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return not is_installed and module.partition(".")[0] != "ergodica"
