from .metrics import psnr as psnr
from .operators import coherence as coherence
from .operators import dct_operator as dct_operator
from .operators import finite_difference_operator as finite_difference_operator
from .storage import save as save

__version__: str
