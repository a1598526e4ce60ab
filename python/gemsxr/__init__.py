"""Generate and analyse the data of a tokamak's GEM soft X-ray diagnostic.

    data = gemsxr.generate("tiny", {"source.seed": 7})
    result = gemsxr.analyse(data, {"clusters.max_size": 8})
    result.histogram, result.counters["accepted"], result.to_xarray()

All the work is done by the C libraries. The manual's page is docs/python.md.
"""

from ._analysis import Outcome, Result, analyse, clusters
from ._axes import Axis
from ._data import Data, open as open  # noqa: F401
from ._generator import generate
from ._histogram_file import read_histogram
from ._library import Error, InvalidError, ResultWarning, UnavailableError, version
from ._live import Slice, live
from ._options import backends
from ._records import NARROW, WIDE, Stream
from ._result_files import read_results
from ._subscriber import Subscriber, subscribe

__version__ = version()

# `open` is left out, so that `from gemsxr import *` does not hide Python's own.
__all__ = [
    "NARROW", "WIDE", "Axis", "Data", "Error", "InvalidError", "Outcome", "Result",
    "ResultWarning", "Slice", "Stream", "Subscriber", "UnavailableError", "analyse", "backends",
    "clusters", "generate", "live", "read_histogram", "read_results", "subscribe",
]
