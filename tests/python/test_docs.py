import pytest
from pages import PAGES, run, script_of


@pytest.mark.parametrize(
    "page", [page for page in PAGES if script_of(page, with_torch=False)], ids=lambda p: p.name
)
def test_page_runs(page, tmp_path):
    run(page, tmp_path, with_torch=False)
