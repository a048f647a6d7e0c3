"""Records where a matrix came from, so that messages can name a file and a line."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tipc.errors import Fault, MatrixError
from tipc.model.values import BadValue, KeyPath


@dataclass(frozen=True)
class Origin:
    file: str = ""  # This is empty for a matrix that was built in code.
    line_of: Callable[[KeyPath], int | None] | None = None
    warnings: Sequence[Fault] = ()
    refused_modes: Mapping[str, Fault] = field(default_factory=dict)
    # This gives the lines of the file that the matrix does not express. `convert` keeps them as comments.
    leftovers: Callable[[], list[str]] | None = None
    included: tuple[str, ...] = ()  # These are the real paths of all included files, at any depth.
    file_of: Callable[[KeyPath], str] | None = None  # This gives the file in which a key was written.
    replaced_axes: Mapping[str, Any] = field(default_factory=dict)  # These are the axes as they were before --set.
    is_handwritten: bool = False  # This is false for a matrix made from a legacy config or a script.

    def is_included(self, path: KeyPath) -> bool:
        """Says whether this key comes from an included file."""
        return self.file_of is not None and self.file_of(path) != self.file

    def fault_at(self, path: KeyPath, message: str) -> Fault:
        line = self.line_of(path) if self.line_of else None
        if self.file_of and self.is_included(path):
            return Fault(self.file_of(path), line, message, included_by=self.file)
        return Fault(self.file or "<matrix>", line, message)

    def warning_at(self, path: KeyPath, message: str) -> Fault:
        return replace(self.fault_at(path, message), warning=True)

    def fault(self, problem: BadValue) -> Fault:
        key = ".".join(part for part in problem.path if isinstance(part, str))
        return self.fault_at(problem.path, f"{key}: {problem.message}" if key else problem.message)

    def error(self, *problems: BadValue) -> MatrixError:
        return MatrixError(*self.faults(problems))

    def faults(self, problems: Iterable[BadValue]) -> list[Fault]:
        """Returns the faults in line order. A fault that several steps inherit through `extends` is listed once."""
        found: dict[object, Fault] = {}
        for problem in problems:
            fault, path = self.fault(problem), problem.path
            is_step_key = fault.line and len(path) > 2 and path[0] == "steps"
            found.setdefault((fault.file, fault.line, path[2:], problem.message) if is_step_key else fault, fault)
        return sorted(found.values(), key=lambda fault: (fault.included_by, fault.file, fault.line or 0))
