import os
from pathlib import Path

import pytest

from fullpass._stages import limits

# Frameworks probe cloud addresses unless told not to.
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    NO_GCE_CHECK="true",
    AWS_EC2_METADATA_DISABLED="true",
)
# Once Beam has used gRPC, its fork handlers abort about one child in a hundred, such as Ray's node.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that docs/architecture.md lists."""
    if not (folder := os.environ.get("FULLPASS_TEST_DATA")):
        pytest.skip("FULLPASS_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Blocks of a few rows, so that small data crosses many of their edges."""
    monkeypatch.setattr(limits, "BLOCK_ROWS", 3)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 96)
