from headrace._engine.formats.saved_model.directory import (
    contains_saved_model as contains_saved_model,
)
from headrace._engine.formats.saved_model.loading import load as load
from headrace._engine.formats.saved_model.saving import save as save
from headrace._engine.tracking.resources import Asset as Asset
from ._options import LoadOptions as LoadOptions, SaveOptions as SaveOptions
from . import experimental as experimental
from ._constants import *
