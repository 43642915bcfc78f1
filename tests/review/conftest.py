import json
import os
from pathlib import Path

import pytest

from evdata import stages
from tests.review.scene import Account, auto_label, record
from tests.support import command


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """What `review serve` printed. EVDATA_TEST_REVIEW_HOME keeps one server between runs."""
    kept = os.environ.get("EVDATA_TEST_REVIEW_HOME")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "EVDATA_REVIEW_HOME", kept or str(tmp_path_factory.mktemp("review") / "my home")
        )
        patch.delenv("LABEL_STUDIO_URL", raising=False)
        patch.delenv("LABEL_STUDIO_API_KEY", raising=False)
        try:
            done = command("review", "serve", "--json")
            assert done.returncode == 0, done.stderr
            yield done
        finally:
            if not kept:
                stages.review_serve(stop=True)
        assert kept or stages.review_serve(stop=True).status == "unchanged"


@pytest.fixture(scope="session")
def owner(served):
    facts = json.loads(served.stdout)
    account = json.loads(Path(facts["credentials"]).read_text())
    return Account(facts["url"], account["token"], account["email"])


@pytest.fixture
def labelled(tmp_path):
    dataset = record(tmp_path)
    auto_label(dataset)
    return dataset
