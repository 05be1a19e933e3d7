"""The library that decodes JPEG and PNG."""

try:
    import imagecodecs as library
except ModuleNotFoundError:  # musl Linux has no wheel of it
    from remx.imaging import pillow_codecs as library  # type: ignore[no-redef]

__all__ = ["library"]
