from matplotlib.figure import Figure

from benchmarks import page
from benchmarks.report import Row, faster, within


def test_a_missed_target_shows_in_its_theme_and_in_the_plot(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: drawn.append(figure))
    themes = {
        "Speed": [faster("a", 1, "x", 4, by=3), within("b", 2, "y", 1, factor=1.25)],
        "Left out": [],
        "Memory": [Row("c", "3 MiB", "", "", ratio="", target="under 2 MiB", met=False)],
    }
    page.write(tmp_path / "page", "A machine", themes)

    summary, *sections = (tmp_path / "page.md").read_text("utf-8").split("\n## ")
    assert "1 of 3 targets met" in summary
    assert [(it.split()[0], it.count("| NO ")) for it in sections] == [("Speed", 1), ("Memory", 1)]
    ((axes,),) = [figure.axes for figure in drawn]
    assert [bar.get_x() + bar.get_width() for (bar,) in axes.containers] == [4, 0.5]
    assert [mark.get_segments()[0][0, 0] for mark in axes.collections] == [3, 0.8]
    missed = [it.get_text() for it in axes.texts if "missed" in it.get_text()]
    assert missed == ["at most 1.25\N{MULTIPLICATION SIGN}: missed", "under 2 MiB: missed"]
