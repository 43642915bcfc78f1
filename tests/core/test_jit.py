import os
import shutil
import subprocess
import sys

from tests.support import ROOT

CALLER = """
from evdata.callee import answer
from evdata.core.jit import kernel

@kernel
def ask():
    return answer()
"""
CALLEE = "from evdata.core.jit import kernel\n\n@kernel\ndef answer():\n    return {}\n"


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(tmp_path):
    (core := tmp_path / "evdata/core").mkdir(parents=True)
    shutil.copy(ROOT / "evdata/core/jit.py", core)
    (core.parent / "__init__.py").touch()
    (core.parent / "caller.py").write_text(CALLER)
    script = "from evdata.caller import ask; print(ask(), len(ask.stats.cache_hits))"
    words, printed = [sys.executable, "-B", "-c", script], []
    for value in (1, 1, 2):
        (core.parent / "callee.py").write_text(CALLEE.format(value))
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        printed.append(subprocess.check_output(words, cwd=tmp_path, env=environment).split())
    assert printed == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
