"""Identities, calls, branches and loops."""

from __future__ import annotations

from headrace._engine.backends.xla.lowering import lowers

_IDENTITIES = ("Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient")
lowers(*_IDENTITIES, "PlaceholderWithDefault")(lambda x: x)
lowers("NoOp")(lambda: None)
