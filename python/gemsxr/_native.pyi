# cffi makes the members of these two from the C headers, when the package is built.
from typing import Any

ffi: Any
lib: Any
