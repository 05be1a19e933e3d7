"""Reading, resizing, cropping, rotating and augmenting images."""

from mxnet.image import detection, image
from mxnet.image import detection as det  # noqa: F401
from mxnet.image.detection import *  # noqa: F403
from mxnet.image.image import *  # noqa: F403

__all__ = [*image.__all__, *detection.__all__]
