import pytest
from pages import PAGES, TORCH_IMPORT, run, script_of


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if TORCH_IMPORT.search(script_of(page, with_torch=True))],
    ids=lambda page: page.name,
)
def test_page_runs(page, tmp_path):
    run(page, tmp_path, with_torch=True)
