"""Reading, resizing, cropping and rotating images."""

from mxnet.image import image
from mxnet.image.image import *  # noqa: F403

__all__ = image.__all__
