import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python-api.md"


def test_the_examples_run_as_printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, _ = PAGE.read_text(encoding="utf-8").split("## Training")  # Training has quicker tests of its own.
    names = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    assert names["organs"].same_grid(names["ct"]) and names["bone"].array.any()
    assert (tmp_path / "attenuation" / "uptake.csv").exists()
    assert capsys.readouterr().out.endswith("stopped\n")
