from ._resizing import *
from ._colors import *
from ._geometry import *
from ._files import *
from ._augmentation import *
from ._boxes import *
from ._metrics import *
