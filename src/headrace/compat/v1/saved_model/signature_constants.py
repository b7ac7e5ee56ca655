"""The names in standard signatures."""

from headrace.saved_model._constants import *  # noqa: F403
