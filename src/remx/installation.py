"""Whether the `mxnet` package on the path is ours. Nothing here imports it."""

import base64
import hashlib
import importlib.util
from pathlib import Path

REPAIR = (
    "To repair it, uninstall remx and every mxnet package with pip, delete any mxnet folder left "
    "in site-packages, and install remx again."
)


def mxnet_folder() -> Path | None:
    """Where `import mxnet` would go."""
    spec = importlib.util.find_spec("mxnet")
    return None if spec is None or spec.origin is None else Path(spec.origin).parent


def mxnet_is_ours() -> bool:
    folder = mxnet_folder()
    start = None if folder is None else folder / "__init__.py"
    return start is not None and start.is_file() and b"remx" in start.read_bytes()


def problems() -> list[str]:
    """A sentence for each sign that Apache's wheel has replaced our files or lies among them."""
    folder, found = mxnet_folder(), []
    if folder is None:
        found.append("The mxnet package is missing; uninstalling Apache's wheel removes ours too.")
    elif not mxnet_is_ours():
        found.append(f"`import mxnet` gives {folder}, which is not remx's.")
    elif any(folder.glob("libmxnet.*")):
        found.append(f"Apache's files are mixed with remx's in {folder}.")
    if others := _other_owners():
        found.append(f"{', '.join(others)} also installs a package named mxnet.")
    if changed := _changed_files():
        found.append(
            f"{len(changed)} of remx's files are overwritten or gone, such as {changed[0]}."
        )
    return found


def _other_owners() -> list[str]:
    from importlib import metadata

    return sorted(
        {
            f"{name} {distribution.version}"
            for distribution in metadata.distributions()
            if "mxnet" in (name := distribution.metadata.get("Name") or "").lower()
            and "\nmxnet/__init__.py," in f"\n{distribution.read_text('RECORD')}"
        }
    )


def _changed_files() -> list[str]:
    import csv
    from importlib import metadata

    try:
        ours = metadata.distribution("remx")
    except metadata.PackageNotFoundError:
        return []
    changed = []
    # Read directly, because `ours.files` leaves out the files that are gone.
    for name, recorded, _ in filter(
        None, csv.reader((ours.read_text("RECORD") or "").splitlines())
    ):
        if name.startswith("mxnet/") and recorded.startswith("sha256="):
            path = Path(str(ours.locate_file(name)))
            digest = hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""
            if base64.urlsafe_b64encode(digest).decode().rstrip("=") != recorded[7:]:
                changed.append(name)
    return changed
