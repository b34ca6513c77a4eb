"""Real models, and the programs that check and race nnc on them. Run the modules with `python -m`."""

import os
import sys

# These libraries report usage to their makers by default, from threads that could disturb the timings.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
