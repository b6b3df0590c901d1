from .api import Denoiser as Denoiser
from .api import denoise as denoise
from .learners.union import UnionOfTransforms as UnionOfTransforms
from .metrics import psnr as psnr
from .noise.curve import VarianceCurve as VarianceCurve
from .noise.diagnostics import Diagnostics as Diagnostics
from .noise.diagnostics import diagnose as diagnose
from .noise.estimation import estimate_noise as estimate_noise
from .noise.model import NoiseModel as NoiseModel
from .operators import coherence as coherence
from .operators import dct_operator as dct_operator
from .operators import finite_difference_operator as finite_difference_operator
from .plots.comparison import plot_comparison as plot_comparison
from .storage import load as load
from .storage import save as save

__version__: str
