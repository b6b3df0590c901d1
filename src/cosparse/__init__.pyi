from .metrics import psnr as psnr
from .storage import save as save

__version__: str
