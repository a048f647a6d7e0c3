"""A test-matrix runner for machine-learning repositories. These names are the whole public API."""

__all__ = ["Job", "JobResult", "Matrix", "MatrixError", "Results", "Step", "TipcError", "ab", "bisect", "load", "run"]

# Nothing loads until it is used, not even `typing`: the command line cannot catch Ctrl-C before this file has run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tipc.api import Matrix, ab, bisect, load, run
    from tipc.errors import MatrixError, TipcError
    from tipc.model.job import Job
    from tipc.model.results import JobResult, Results
    from tipc.model.rules import Step
else:
    _MODULES = {
        **dict.fromkeys(("Matrix", "ab", "bisect", "load", "run"), "api"),
        **dict.fromkeys(("MatrixError", "TipcError"), "errors"),
        **dict.fromkeys(("JobResult", "Results"), "model.results"),
        "Step": "model.rules",
        "Job": "model.job",
    }

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module 'tipc' has no attribute {name!r}")
        return getattr(import_module(f"tipc.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
