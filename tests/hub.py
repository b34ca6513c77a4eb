"""Published models, for tests that are skipped when these are out of reach."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError


def minilm_file(name):
    try:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        pytest.skip(f"cannot download MiniLM's {name} from huggingface.co: {type(error).__name__}")
