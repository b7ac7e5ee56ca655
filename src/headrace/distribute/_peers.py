"""The processes that a strategy's replicas are spread over."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.tensor import Tensor


class Workers:
    """This process alone. A strategy that spans several overrides all of it.

    Every worker has the same number of replicas. The methods need no gradients.
    """

    count = 1
    index = 0

    def with_options(self, options: Any) -> Workers:
        """The same workers, reached with the communication options of one call."""
        return self

    def sum(self, tensors: list[Tensor]) -> list[Tensor]:
        """The sum of each tensor over the workers."""
        return tensors

    def concat(self, tensor: Tensor, axis: int) -> Tensor:
        """The tensors of all workers, joined in their order. Sizes may differ along `axis`."""
        return tensor

    def from_chief(self, tensor: Tensor) -> Tensor:
        """The first worker's tensor."""
        return tensor
