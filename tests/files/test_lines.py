import csv

from hypothesis import example, given, settings
from hypothesis import strategies as st

from ergodica.files.delimited.lines import Lines


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from([*'a,," ', '"a,"', '""'])).map("".join), min_size=1))
@example(['5",6"', '"a" b,c', 'a, "b,c"', '"open,'])
def test_a_line_whose_cells_are_counted_is_one_that_a_csv_parser_splits_alike(texts):
    lines = Lines("".join(f"{text}\n" for text in texts).encode())
    for text, count in zip(texts, lines.cell_counts(","), strict=True):
        if text and (count or '"' not in text):
            assert len(next(csv.reader([text], skipinitialspace=True, strict=True))) == count


def test_ordinary_quotes_need_no_closer_look():
    assert Lines(b'"a,b",c\n1, "say ""a, b"""\n"",""').cell_counts(",").tolist() == [2, 2, 2]
