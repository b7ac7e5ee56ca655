"""What Keras 2 registers for loading SavedModels."""

from types import SimpleNamespace

from headrace._alias.keras2 import VersionedTypeRegistration, offer_callback

__all__ = ["load"]

load = SimpleNamespace(
    VersionedTypeRegistration=VersionedTypeRegistration, register_revived_type=offer_callback
)
