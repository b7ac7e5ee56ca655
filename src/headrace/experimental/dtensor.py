"""The constants of DTensor. Libraries import this module, but headrace has no meshes."""

__all__ = ["DTensorDataset", "DVariable", "MATCH", "UNSHARDED"]

MATCH = "match"
UNSHARDED = "unsharded"


class DTensorDataset:
    """Keras asks whether a dataset is one of these. None is."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError("headrace has no DTensor. Use tf.distribute.")


class DVariable:
    """Keras asks whether a variable is one of these. None is."""

    __init__ = DTensorDataset.__init__
