import matplotlib
from hypothesis import settings

matplotlib.use("Agg")

# No deadline: the first example of a test may have to compile a kernel.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
