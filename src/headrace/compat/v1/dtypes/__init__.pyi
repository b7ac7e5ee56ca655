from headrace._api.text import as_string as as_string
from headrace.dtypes import *
