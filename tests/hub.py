"""Published models, for tests that are skipped when these are out of reach."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError


def hub_file(repository, name):
    try:
        return Path(hf_hub_download(repository, name))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"cannot download {name} of {repository} from huggingface.co: {type(error).__name__}")


def minilm_file(name):
    return hub_file("Xenova/all-MiniLM-L6-v2", name)
