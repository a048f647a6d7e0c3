"""Where a matrix came from, for messages about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tipc.errors import Fault, MatrixError
from tipc.model.values import BadValue, KeyPath


@dataclass(frozen=True)
class Origin:
    file: str = ""  # empty for a matrix built in code
    line_of: Callable[[KeyPath], int | None] | None = None
    warnings: Sequence[Fault] = ()
    refused_modes: Mapping[str, Fault] = field(default_factory=dict)
    # What the file says and the matrix does not; `convert` keeps it as comments.
    leftovers: Callable[[], list[str]] | None = None

    def fault_at(self, path: KeyPath, message: str) -> Fault:
        return Fault(self.file or "<matrix>", self.line_of(path) if self.line_of else None, message)

    def warning_at(self, path: KeyPath, message: str) -> Fault:
        return replace(self.fault_at(path, message), warning=True)

    def fault(self, problem: BadValue) -> Fault:
        key = ".".join(part for part in problem.path if isinstance(part, str))
        return self.fault_at(problem.path, f"{key}: {problem.message}" if key else problem.message)

    def error(self, *problems: BadValue) -> MatrixError:
        faults = dict.fromkeys(map(self.fault, problems))
        return MatrixError(*sorted(faults, key=lambda fault: fault.line or 0))
