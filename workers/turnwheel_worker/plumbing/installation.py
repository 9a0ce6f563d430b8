"""Two distributions hold the `turnwheel` package, and pip lets either overwrite or remove the other's."""

from importlib import metadata, util

_REPAIR = "Install turnwheel again, with `pip install --force-reinstall --no-deps` and its path or URL."


def check_installation() -> None:
    """Raise `ImportError` unless the `turnwheel` package is the one that belongs to these workers."""
    package = util.find_spec("turnwheel")
    # A folder that an uninstall has emptied is still found, but has no origin.
    if package is None or package.origin is None:
        raise ImportError(
            f"The `turnwheel` package is gone, as after uninstalling turnwheel-client. {_REPAIR}"
        )
    try:
        client, whole = metadata.version("turnwheel-client"), metadata.version("turnwheel")
    except metadata.PackageNotFoundError:
        return
    if client != whole:
        raise ImportError(
            f"turnwheel-client {client} is installed beside turnwheel {whole}, and they share their files. "
            f"Uninstall turnwheel-client, which turnwheel includes. {_REPAIR}"
        )
