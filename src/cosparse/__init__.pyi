from .metrics import psnr as psnr

__version__: str
