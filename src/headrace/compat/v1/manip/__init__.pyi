from headrace._api.arrays import (
    reshape as reshape,
    reverse as reverse,
    roll as roll,
    scatter_nd as scatter_nd,
    space_to_batch_nd as space_to_batch_nd,
    tile as tile,
)
from headrace.compat.v1._arrays import (
    batch_to_space_nd as batch_to_space_nd,
    gather_nd as gather_nd,
)
