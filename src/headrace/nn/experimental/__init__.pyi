from .._dropout import general_dropout as general_dropout
from .._dropout import stateless_dropout as stateless_dropout
