import re

from ethoedge.analysis.scores import AnimalScore, ClassScore, Scores
from ethoedge.reports.charts import PageImage, PageSection, render
from ethoedge.reports.scores_page import scores_page

SCRIPT = "<script>alert(1)</script>"


def table_rows(html):
    return [re.findall(r"<t[hd]>(.*?)</t[hd]>", row) for row in re.findall(r"<tr>(.*?)</tr>", html)]


def test_a_users_text_stays_text_in_every_part_of_a_page():
    section = PageSection(
        heading=SCRIPT,
        text=[SCRIPT],
        images=[PageImage(description=SCRIPT, source="data:,")],
        table=[{SCRIPT: SCRIPT}],
        code=SCRIPT,
    )
    html = render(SCRIPT, [section])
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 8  # The title is there twice, and the table has a header and a cell.


def test_empty_parts_are_left_out_and_cells_are_short():
    html = render("Title", [PageSection(table=[{"share": 2 / 3, "windows": 12345, "area": None}])])
    assert table_rows(html) == [["share", "windows", "area"], ["0.667", "12345", ""]]
    assert not re.search("<h2|<p>|<img|<pre", html)


def test_the_scores_page_shows_each_figure_under_its_own_name():
    awkward = "$\\x$"  # matplotlib would fail to read this as mathematics.
    scores = Scores(
        windows=10,
        macro_f1=0.1,
        micro_f1=0.2,
        weighted_f1=0.3,
        accuracy=0.4,
        precision=0.5,
        recall=0.6,
        pr_auc=0.7,
        roc_auc=None,
        classes={awkward: ClassScore(precision=0.11, recall=0.12, f1=0.13, windows=10)},
        animals={"Ada": AnimalScore(macro_f1=0.21, accuracy=0.22, windows=10)},
        confusion=[[10]],
    )
    html = scores_page("Evaluation", scores, notes=["a note"])
    assert table_rows(html) == [
        ["windows", "macro_f1", "micro_f1", "weighted_f1", "accuracy", "precision", "recall", "pr_auc", "roc_auc"],
        ["10", "0.1", "0.2", "0.3", "0.4", "0.5", "0.6", "0.7", ""],
        ["behaviour", "precision", "recall", "f1", "windows"],
        [awkward, "0.11", "0.12", "0.13", "10"],
        ["animal", "macro_f1", "accuracy", "windows"],
        ["Ada", "0.21", "0.22", "10"],
    ]
    assert "<p>a note</p>" in html
    assert html.count('src="data:image/png;base64,') == 1
