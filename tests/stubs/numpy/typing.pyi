from typing import Any

from numpy import ndarray

type NDArray[Scalar] = ndarray[Any, Scalar]
type ArrayLike = Any
type DTypeLike = Any
