"""Reads the result files of `gemsxr bench`. docs/benchmarks.md has their keys."""

import contextlib
import json
import os
from typing import TYPE_CHECKING, Any

from ._library import Error, FilePath, InvalidError, expanded, warn

if TYPE_CHECKING:
    import pandas

FORMAT = 3
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


def _axis_value(value: object) -> object:
    """Settings are stored as text, but sort and plot as numbers."""
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and abs(number := float(value)) < 2**53:
            return int(number) if number.is_integer() else number
    return value


def _samples(path: FilePath, result: dict[str, Any]) -> list[dict[str, Any]]:
    context = result["context"]
    if context["format"] > FORMAT:
        raise Error(f"{path}: format {context['format']} is newer than this gemsxr, "
                    f"which reads {FORMAT}")
    host = {"file": os.fspath(path), "date": context["date"], "commit": context["commit"],
            "cpu": context["cpu"], "gpu": (context.get("gpu") or {}).get("name")}
    return [{"name": row["name"], "backend": row["backend"],
             **{axis: _axis_value(value) for axis, value in row["axes"].items()},
             "seconds": row["real_time"] * SECONDS_IN[row["time_unit"]],
             **{key: value for key, value in row.items() if key not in ("axes", "timeline")},
             **host}
            for row in result["benchmarks"] if row["run_type"] == "iteration"]


def read_results(*paths: FilePath) -> "pandas.DataFrame":
    """A table of result files, with a row for each sample.

    Its columns are `name`, `backend`, each axis, `seconds`, the other keys of a sample (nested ones
    as `phases.merge`), and the `file`, `date`, `commit`, `cpu` and `gpu`.
    """
    import pandas

    if not paths:
        raise InvalidError("no result file given")
    samples = []
    for path in paths:
        file = expanded(path)
        try:
            result = json.loads(file.read_bytes())
            samples += _samples(path, result)
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise Error(f"{path} is not a result of `gemsxr bench`: {reason}") from None
        if result["context"].get("incomplete"):
            warn(f"{path} is incomplete: its benchmark was interrupted")
    return pandas.json_normalize(samples)
