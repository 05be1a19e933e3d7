"""Images, and feature maps that are resized, warped or cut into patches."""
