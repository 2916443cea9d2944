import doctest

from tests.support.mcp_stdio_client import TEMPLATE
from tests.support.paths import ROOT
from tests.support.simulated_account import simulate_throttled_account

API_DOC_PATH = ROOT / "docs/api.md"


def test_api_doc_examples_pass_doctest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "template.yaml").write_text(TEMPLATE)
    with simulate_throttled_account():
        results = doctest.testfile(str(API_DOC_PATH), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert (results.failed, results.attempted) == (0, API_DOC_PATH.read_text().count(">>> "))
