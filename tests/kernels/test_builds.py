import os
import platform
import subprocess
import sys
from pathlib import Path

import fedproof

TESTS = Path(__file__).parents[1]


def test_kernels_are_right_with_narrow_vectors(tmp_path):
    """The build that processors without AVX-512 get, cached away from the install."""
    features = "+avx2,+fma" if platform.machine() == "x86_64" else "+neon"
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": tmp_path,
    }
    chosen = "odd_sizes or (kernels and (built_in or equals_its_definition))"
    files = [TESTS / "training/test_engines.py", TESTS / "rules/test_contract.py"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-k", chosen, *files], env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stdout.decode()
    assert list(tmp_path.rglob("*.nbc")) and not list(Path(fedproof.__file__).parent.rglob("*.nbc"))
