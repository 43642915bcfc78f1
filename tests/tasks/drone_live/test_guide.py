import re
import shlex

from evdata.cli.main import build
from tests.support import ROOT


def test_the_guides_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/drone.md").read_text()
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(text, {})
        else:
            for line in text.splitlines():
                status = build().main(shlex.split(line)[1:], standalone_mode=False)
                assert status == 0, (line, capsys.readouterr())
    assert all((tmp_path / name).stat().st_size for name in ("flight.mp4", "flight.npy"))
    assert "in the set events.model" in capsys.readouterr().out
