"""What stands in the way of a conversion, and where it is in the user's code."""

from __future__ import annotations

import linecache
import re
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FrameType

_MACHINERY = ("torch", "glia", "sympy", "contextlib", "functools", "unittest", "numpy")
_LINES_SHOWN = 3


@dataclass(frozen=True)
class Problem:
    what: str
    why: str
    where: str = ""
    cause: BaseException | None = field(default=None, compare=False)


class ConversionError(NotImplementedError):
    """A PyTorch module cannot be converted. `problems` lists every reason that was found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return f"Glia cannot convert this module:\n{self.reasons()}"

    def reasons(self) -> str:
        places: dict[str, list[str]] = {}
        for problem in self.problems:
            found = places.setdefault(f"{problem.what}: {problem.why}", [])
            found += [f"at {problem.where}"] if problem.where else []
        lines = []
        for reason, found in places.items():
            if len(found) > _LINES_SHOWN + 1:
                found[_LINES_SHOWN:] = [f"and at {len(found) - _LINES_SHOWN} more lines"]
            lines.append("\n    ".join([f"- {reason}", *found]))
        return "\n".join(lines)


def refusal(what: str, why: str, where: str = "") -> ConversionError:
    return ConversionError([Problem(what, why, where)])


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "torch.fx"))


def source_line(file: str, number: int) -> str:
    code = linecache.getline(file, number).strip()
    return f"{file}:{number}" + (f": {code}" if code else "")


def without_folders(text: str) -> str:
    """For a text that goes into a model's file, which should not depend on where it was made."""
    return re.sub(r"(?<= at )/.*?(?=[^/\n]+:\d+)", "", text)


def _users_line(innermost_first: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost line outside PyTorch, and if that is a library's, the user's line above it.

    A model that is made of PyTorch's layers alone has only their lines.
    """
    layer = library = ""
    for frame, number in innermost_first:
        module, code = module_of(frame), frame.f_code
        if module == "glia._torch.tracing":
            break
        if module.partition(".")[0] not in _MACHINERY:
            line = source_line(code.co_filename, number)
            if "-packages/" not in code.co_filename:
                return f"{line}\n      and within that at {library}" if library else line
            library = library or line
        elif not layer and module.startswith("torch.nn.modules") and code.co_name == "forward":
            layer = source_line(code.co_filename, number)
    return library or layer


def current_line() -> str:
    return _users_line(traceback.walk_stack(sys._getframe()))


def line_of(error: BaseException) -> str:
    return _users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
