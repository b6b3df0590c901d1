"""The denoising methods, and the pipeline that they share."""
