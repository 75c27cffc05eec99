"""Several cases of a cell, of which one that is refused costs only its own result."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from deltalab.errors import Refused
from deltalab.measurement.case import in_parallel


def tried(work: Callable[[Any], Any], cases: Iterable[Any]) -> dict[Any, Any]:
    """Each case's result, computed side by side. A refused one is left out, with a warning."""

    def outcome(case: Any) -> Any:
        try:
            return work(case)
        except Refused as why:
            return why

    cases = list(cases)
    results = {}
    for case, result in zip(cases, in_parallel(outcome, cases), strict=True):
        if isinstance(result, Refused):
            warnings.warn(f"No result for {getattr(case, 'name', case)}. {result}", stacklevel=2)
        else:
            results[case] = result
    return results
