"""What a job ran on, beside its files: the machine, the inherited variables, the interpreters and their packages."""

from collections.abc import Mapping

Facts = Mapping[str, str]  # one table, such as the versions of one interpreter's packages
Tables = Mapping[str, Facts]  # by digest
