"""These tests need what `make test-metal` builds, so a plain pytest run leaves them out."""

import os

collect_ignore_glob = [] if "_MTLCOMPUTE_METAL_DOUBLE" in os.environ else ["test_*.py"]
