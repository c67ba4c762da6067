"""Training one model at several sites, on Flower. No film leaves its site."""

import os

# Before Flower loads, since it reads some of them once.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
os.environ.setdefault("FLWR_LOG_LEVEL", "CRITICAL")  # it logs every message; we log each round
