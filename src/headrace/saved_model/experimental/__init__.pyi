from headrace._engine.tracking.resources import TrackableResource as TrackableResource
from headrace.saved_model._options import VariablePolicy as VariablePolicy
from ._fingerprint import Fingerprint as Fingerprint, read_fingerprint as read_fingerprint
