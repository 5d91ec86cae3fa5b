from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "notebooks"


@pytest.mark.notebook
@pytest.mark.timeout(900)
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_plots(path, monkeypatch):
    import nbclient
    import nbformat

    if "from_pretrained" in path.read_text():
        monkeypatch.delenv("HF_HUB_OFFLINE")
    notebook = nbclient.execute(nbformat.read(path, 4), cwd=FOLDER, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
