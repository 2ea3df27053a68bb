"""Where a site gets conda-forge from, and whose certificates it trusts, by conda's own settings."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from pcgbandit_server.errors import UserError

NAME = "conda-forge"
# As conda and mamba read them: a later file overrides an earlier one.
CONDARC_FILES = (
    "/etc/conda/.condarc",
    "/etc/conda/condarc",
    "$CONDA_ROOT/.condarc",
    "~/.config/conda/.condarc",
    "~/.conda/.condarc",
    "~/.condarc",
    "~/.mambarc",
    "$CONDA_PREFIX/.condarc",
    "$CONDARC",
)


class Channel(NamedTuple):
    """`certificates` is a file or folder of trusted authorities, or empty for the system's."""

    location: str
    verify: bool
    certificates: str


def find_channel() -> Channel:
    settings: dict[str, Any] = {}
    for name in CONDARC_FILES:
        if os.path.isfile(file := Path(os.path.expanduser(os.path.expandvars(name)))):
            settings |= _read(file)
    for key in ("channel_alias", "ssl_verify"):
        settings[key] = os.environ.get(f"CONDA_{key.upper()}") or settings.get(key, "")
    trust = os.path.expanduser(os.path.expandvars(str(settings["ssl_verify"])))
    verify = trust.lower() not in ("false", "no", "off", "0")
    if not verify or trust.lower() in ("", "true", "yes", "on", "1", "truststore"):
        trust = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or ""
    if trust and not os.path.exists(trust):
        raise UserError(
            f"The certificates {trust} do not exist. Mend conda's ssl_verify, or "
            "REQUESTS_CA_BUNDLE or CURL_CA_BUNDLE, whichever names them."
        )
    return Channel(os.path.expandvars(_location(settings)), verify, trust)


def _read(file: Path) -> dict[str, Any]:
    """The settings of one file, with those that name conda-forge's mirror as `mirror`."""
    import yaml

    try:
        content = yaml.safe_load(file.read_bytes()) or {}
        settings = {
            key: content[key]
            for key in ("channel_alias", "ssl_verify")
            if content.get(key) is not None
        }
        custom = (content.get("custom_channels") or {}).get(NAME)
        mirrors = [
            *(content.get("mirrored_channels") or {}).get(NAME, ()),
            *([f"{custom.rstrip('/')}/{NAME}"] if custom else ()),
            *(url for url in content.get("channels") or () if url.rstrip("/").endswith(f"/{NAME}")),
        ]
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise UserError(f"{file} is no valid condarc ({error}). Mend it, and try again.") from None
    return settings | ({"mirror": mirrors[0]} if mirrors else {})


def _location(settings: dict[str, Any]) -> str:
    alias = str(settings["channel_alias"]).rstrip("/")
    return str(settings.get("mirror") or (f"{alias}/{NAME}" if alias else NAME))
