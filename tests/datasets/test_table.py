import bz2

import pytest

from oplbench import UserError
from oplbench.common.validation import explained
from oplbench.datasets import Categorical
from oplbench.datasets.formats.table import Table

ROWS = "0.5,1,dog\n-2,1e3,cat\n3,0.25,dog\n"
CLEAN = "x,y,kind\n" + ROWS


def load(folder, content, suffix=".csv", test=None, **options):
    paths = {"train": folder / f"train{suffix}", "test": folder / f"test{suffix}"}
    for path, text in zip(paths.values(), (content, test or content), strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    if test is False:
        del paths["test"]
    with explained():
        return Table(**paths, **options).load()


def test_values(tmp_path):
    data = load(tmp_path, CLEAN)
    assert data.space == Categorical(2)
    assert data.train_labels.tolist() == [1, 0, 1]
    assert data.train_features.tolist() == [[0.5, 1], [-2, 1000], [3, 0.25]]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (ROWS, {}),
        (ROWS, {"header": False, "label": 2}),
        (CLEAN, {"label": "kind"}),
        ("0,1,2\n" + ROWS, {"header": True}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        (ROWS.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace(",", "\t").replace("dog", "old dog"), {}),
        (CLEAN.replace(",", "   ").replace("\n", " \n  "), {}),
        (CLEAN.replace(",", " ").replace("x", "x,cm"), {"delimiter": "spaces"}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace("-", "−"), {}),
        (CLEAN.replace("dog", "e\u0301lan\xa0roux", 1).replace("dog", "élan roux"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n,,\r\n\r\n"), {}),
        (CLEAN.replace("dog", '"chien, âgé"').replace("cat", "NA"), {}),
        (CLEAN.replace("x", '"x\n(cm)"'), {}),
        ("dog,0.5,1\ncat,-2,1e3\ndog,3,0.25", {"label": 0}),
        ("0.5,1,10\n-2,1e3,9\n3,0.25,10.0\n", {"header": False}),
        (CLEAN, {"test": "kind,y,x\ndog,1,0.5\ncat,1e3,-2\ndog,0.25,3\n"}),
        (bz2.compress(CLEAN.encode()), {"suffix": ".bz2"}),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, content, options):
    assert load(tmp_path, content, **options).key == load(tmp_path, CLEAN).key


def test_classes_and_the_decimal_mark_hold_for_both_files(tmp_path):
    data = load(tmp_path, "1,5;2\n2;10\n", test="1,250;10,0\n", header=False)
    assert (data.test_features.tolist(), data.test_labels.tolist()) == ([[1.25]], [1])


def test_a_single_file_is_split(tmp_path):
    data = load(tmp_path, CLEAN, test=False, train_rows=2)
    assert (data.train_labels.tolist(), data.test_features.tolist()) == ([1, 0], [[3, 0.25]])


def test_an_ambiguous_comma_needs_the_option(tmp_path):
    content = "x;kind\n1,250;a\n7;b\n"
    with pytest.raises(UserError, match=r"line 2, column 'x': '1,250' is ambiguous.*`decimal`"):
        load(tmp_path, content)
    assert load(tmp_path, content, decimal=",").train_features.tolist() == [[1.25], [7]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,,cat", ", column 'y': is empty"),
        ("1,?,cat", ", column 'y': '\\?' is not a finite"),
        ("nan,1,cat", ", column 'x': 'nan' is not a finite"),
        ("1e60,1,cat", ", column 'x': '1e60' is not a finite"),
        ("x,y,kind", ", column 'x': 'x' is not a finite"),
        ("1,2", ", column 'kind': has no class"),
        ("1,2,Cat", ", column 'kind': class 'Cat' differs from 'cat' only by case"),
        ("1,2,3,cat", ": has 4 cells, but line 1 has 3"),
        ("1,2\0,cat", ": holds a NUL byte"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, cause):
    with pytest.raises(UserError, match=rf"train\.csv, line 6{cause}"):
        load(tmp_path, f"{CLEAN}\n{line}\n{ROWS}", header=True)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("\n", {}, "holds no rows"),
        ("x,y,kind\n", {}, "no rows below its header"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8"),
        (CLEAN.replace(",", "|"), {}, "a single column"),
        ("Pets,\n" + CLEAN, {}, "line 2: has 3 cells.*title"),
        (CLEAN + '1,2,"cat\n', {}, "close every quote"),
        (CLEAN + '1,2,"cat\n1,2,cat"\n', {}, "spans lines"),
        ("?,?,dog\n" + ROWS, {}, "could be a header or a row"),
        ("0,1,kind\n" + ROWS, {}, "could be a header or a row"),
        ("0,1,2\n5,5,2\n6,6,1\n", {}, "could be a header or a row"),
        (",x,kind\n0,5,a\n1,6,b\n", {}, "column 0: has no name"),
        (CLEAN, {"label": "Kind"}, "did you mean 'kind'"),
        (CLEAN, {"label": 3}, "no column 3; set `label` from 0 to 2"),
        (CLEAN, {"label": True}, "label: should be a column's name or position"),
        (ROWS, {"label": "kind", "header": False}, "should be a position"),
        (CLEAN.replace("y", "kind"), {"label": "kind"}, "several columns are named"),
        (CLEAN, {"test": ROWS}, r"test\.csv: has no column 'x'"),
        (ROWS, {"test": "1,dog\n"}, r"test\.csv: has 2 columns"),
        (
            ROWS,
            {"test": "1,2,cat\n1,2,dgo\n"},
            r"test\.csv, line 2.*no training row has class 'dgo'",
        ),
        ("5,1\n6,2\n7,NA\n8,1\n", {}, "line 3, column 1: has no class"),
        ("1,5 0\n3,5 1\n2,5 0\n", {}, "several numbers, not a class; set `delimiter`"),
        (ROWS.replace("cat", "dog"), {}, "has 1 distinct labels"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, options, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, content, **options)
