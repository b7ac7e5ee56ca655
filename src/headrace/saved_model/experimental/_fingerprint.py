"""The hashes that tell SavedModels apart."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

from headrace._engine.formats import protos
from headrace._engine.formats.message_files import read_message
from headrace._engine.formats.saved_model import directory


@dataclasses.dataclass
class Fingerprint:
    """Hashes of the parts of a SavedModel. Ours are not those that TensorFlow would compute."""

    saved_model_checksum: int | None = None
    graph_def_program_hash: int | None = None
    signature_def_hash: int | None = None
    saved_object_graph_hash: int | None = None
    checkpoint_hash: int | None = None
    version: int | None = None

    @classmethod
    def from_proto(cls, proto: Any) -> Fingerprint:
        """The fingerprint in a FingerprintDef."""
        hashes = {field.name: getattr(proto, field.name) for field in dataclasses.fields(cls)[:-1]}
        return cls(**hashes, version=proto.version.producer)

    def singleprint(self) -> str:
        """The hashes of the program, signatures, objects and checkpoint as one string."""
        return "/".join(map(str, dataclasses.astuple(self)[1:5]))


def read_fingerprint(export_dir: Any) -> Fingerprint:
    """The fingerprint that was saved with a model."""
    path = os.path.join(directory.current_folder(export_dir), directory.FINGERPRINT)
    if not os.path.exists(path):
        raise FileNotFoundError(f"The SavedModel has no fingerprint: {path} does not exist.")
    return Fingerprint.from_proto(read_message(protos.FingerprintDef, path))
