"""The before-and-after picture of the README, from a public-domain photograph that scikit-image ships."""

import numpy as np
from common import add_noise, clipped_psnr, parser
from matplotlib.figure import Figure
from skimage import data

import cosparse

options = parser(__doc__).parse_args()
truth = data.astronaut().astype(np.float32)
noisy = add_noise(truth, 30, 0)
clean = cosparse.denoise(noisy)
panels = {
    f"Noisy, {clipped_psnr(truth, noisy):.1f} dB": noisy,
    f"cosparse.denoise(noisy), {clipped_psnr(truth, clean):.1f} dB": clean,
    "What was removed": noisy - clean + 128,
}
figure = Figure(figsize=(9, 2.85), layout="constrained")
for axes, (title, image) in zip(figure.subplots(1, 3), panels.items(), strict=True):
    axes.imshow(image[20:270, 110:410].clip(0, 255) / 255, interpolation="nearest")
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()
options.out.mkdir(parents=True, exist_ok=True)
figure.savefig(options.out / "before-after.jpg", dpi=104, pil_kwargs={"quality": 90})
