"""Making, reshaping, joining and picking from tensors."""

from headrace._api.arrays import blocks, making, picking, searching, shaping
from headrace._api.arrays.blocks import *  # noqa: F403
from headrace._api.arrays.making import *  # noqa: F403
from headrace._api.arrays.picking import *  # noqa: F403
from headrace._api.arrays.searching import *  # noqa: F403
from headrace._api.arrays.shaping import *  # noqa: F403

__all__ = blocks.__all__ + making.__all__ + picking.__all__ + searching.__all__ + shaping.__all__
