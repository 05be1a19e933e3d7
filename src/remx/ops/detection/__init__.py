"""Object detection: boxes, anchors, proposals and regions of interest."""
