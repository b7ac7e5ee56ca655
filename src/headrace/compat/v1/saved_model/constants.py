"""The names of a SavedModel's files and collections."""

from headrace.saved_model._constants import *  # noqa: F403

LEGACY_INIT_OP_KEY = "legacy_init_op"
MAIN_OP_KEY = "saved_model_main_op"
