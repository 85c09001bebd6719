"""What the package adds to the native `skiff` program: models from the hub, and PDFium."""

import os

from ._hub import download, download_defaults
from ._native import Error
from ._pdfium import find_pdfium


def _fetch(argument: str) -> str:
    """Replaces the address in "hf://..." or "--option=hf://..." with the path of its download."""
    option, equals, value = argument.partition("=")
    before, address = (option + equals, value) if option.startswith("--") else ("", argument)
    if not address.startswith("hf://"):
        return argument
    try:
        return before + os.fspath(download(address))
    except Error:
        raise
    except Exception as error:  # The hub's client passes on those of its HTTP library too.
        raise Error(f"cannot fetch {address}: {error}") from error


def native_arguments(arguments: list[str]) -> list[str]:
    """Fetches the models that are named on the hub, and OCR's defaults for those not named."""
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    given = {option.partition("=")[0] for option in options}
    if len(arguments) < 2 or given & {"-h", "--help"}:
        return arguments
    command, *rest = map(_fetch, arguments)
    if command != "ocr":
        return [command, *rest]
    missing = [role for role in ("det", "rec") if f"--{role}" not in given]
    if len(missing) == 2 and "--cls" not in given:
        missing.append("cls")
    return [command, *(f"--{k}={path}" for k, path in download_defaults(missing).items()), *rest]


def native_environment() -> dict[str, str]:
    library = find_pdfium()
    return dict(os.environ) | ({"SKIFF_PDFIUM": library} if library else {})
