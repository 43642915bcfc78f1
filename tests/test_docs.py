"""Every page's commands and links hold. The tests of each area run its examples as well."""

import re
import shlex

import pytest

from evdata.cli import commands
from evdata.cli.main import build
from evdata.recipe.commands import RUN
from evdata.recipe.document import load_steps
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
WRITTEN = [page for page in PAGES if page.name != "reference.md"]


def anchors(page):
    titles = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), anchor


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES[1:] if f"{page.name})" not in readme]


def test_every_command_in_the_docs_and_recipes_is_one_that_evdata_takes(monkeypatch):
    def check(stage, values, as_json):
        given = {key: value for key, value in values.items() if value not in (None, ())}
        given.pop("scheduler", None)
        options = stage.options.parse(given)
        if stage is RUN and not options.recipe.endswith(".yaml"):
            load_steps(options.recipe, options.params)
        return 0

    monkeypatch.setattr(commands, "_run", check)
    text = "\n".join(path.read_text() for path in [*WRITTEN, *(ROOT / "recipes").iterdir()])
    text = re.sub(r"\\\n#?", " ", text)
    fenced = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"^(?:    |#   )evdata (.+)", text, re.MULTILINE)
    lines += re.findall(r"^evdata (.+)", fenced, re.MULTILINE)
    assert len(lines) > 100
    for line in (line for line in lines if " [" not in line):  # a synopsis is no command
        assert build().main(shlex.split(line, comments=True), standalone_mode=False) == 0, line
