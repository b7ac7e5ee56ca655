"""Making, reshaping, joining and picking from tensors."""

__all__: list[str] = []
