"""Fetches models from the Hugging Face hub."""

from pathlib import Path

from ._native import Error

# Paddle's own repositories of its current models for phones and laptops.
DEFAULT_MODELS = {
    "det": "hf://PaddlePaddle/PP-OCRv6_small_det",
    "rec": "hf://PaddlePaddle/PP-OCRv6_small_rec",
    "cls": "hf://PaddlePaddle/PP-LCNet_x0_25_textline_ori",
    "page_cls": "hf://PaddlePaddle/PP-LCNet_x1_0_doc_ori",
}


def download(address: str) -> Path:
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise Error("hf:// needs huggingface_hub, which skiff-infer[hub] installs") from error
    owner, _, rest = address.removeprefix("hf://").partition("/")
    name, _, inside = rest.partition("/")
    name, _, revision = name.partition("@")
    if not owner or not name:
        raise Error(f"'{address}' is not hf://OWNER/NAME[@REVISION][/PATH]")
    return Path(snapshot_download(f"{owner}/{name}", revision=revision or None), inside)


def download_defaults(roles: list[str]) -> dict[str, Path]:
    """Fetches the default OCR models for these roles, and logs which they are."""
    import logging

    paths = {}
    for role in roles:
        address = DEFAULT_MODELS[role]
        logging.getLogger("skiff").warning("skiff: using %s as the %s model", address, role)
        try:
            paths[role] = download(address)
        except Exception as error:  # The hub's client passes on those of its HTTP library too.
            raise Error(
                f"no {role} model is named, and {address} is out of reach: {error}"
            ) from error
    return paths
