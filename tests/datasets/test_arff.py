import gzip

import numpy as np
import pytest

from oplbench import UserError
from oplbench.datasets import MultiLabel
from oplbench.datasets.formats.arff import Arff
from oplbench.datasets.named import Yeast

HEADER = """@relation 'toy: -C -2'
@attribute size numeric
@attribute colour {red,'dark green',blue}
@attribute ripe {no,yes}
@attribute a {0,1}
@attribute b {0,1}
@data
"""
DENSE = HEADER + "0.5,blue,yes,1,0\n0,red,no,0,0\n-2,'dark green',no,1,1\n"
SPARSE = HEADER + "{0 0.5,1 blue,2 yes,3 1}\n{}\n{0 -2, 1 'dark green', 3 1, 4 1}\n"
XML = '<labels xmlns="http://mulan.sourceforge.net/labels">{}</labels>'


def load(folder, content, suffix=".arff", test=None, xml=None, **options):
    paths = {"train": folder / f"train{suffix}", "test": folder / f"test{suffix}"}
    for path, text in zip(paths.values(), (content, test or content), strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    if test is False:
        del paths["test"]
    if xml is not None:
        paths["labels"] = folder / "labels.xml"
        paths["labels"].write_text(XML.format(xml))
    return Arff(**paths, **options).load()


def test_values(tmp_path):
    data = load(tmp_path, DENSE)
    assert data.space == MultiLabel(2)
    assert data.train_labels.tolist() == [[1, 0], [0, 0], [1, 1]]
    assert data.train_features.tolist() == [[0.5, 0, 0, 1, 1], [0, 1, 0, 0, 0], [-2, 0, 1, 0, 0]]


@pytest.mark.parametrize(
    "content",
    [
        SPARSE,
        SPARSE.replace("{}", "0,red,no,0,0"),
        DENSE.replace("0,red,no,0,0", "{ }"),
        "\ufeff" + DENSE.replace("\n", "\r\n"),
        DENSE.replace("\n", " % it's 100%\n\n"),
        DENSE.replace("@attribute ", "  @ATTRIBUTE\t").replace(",", ", ").rstrip(),
        DENSE.replace("numeric", "INTEGER").replace(" {", "{"),
        DENSE.replace("'", '"').replace("dark green", "50% green"),
        DENSE.replace("a {0,1}", "a {1,0}").replace("b {0,1}", "b real"),
    ],
)
def test_a_file_as_people_write_it_equals_the_clean_one(tmp_path, content):
    assert load(tmp_path, content).key == load(tmp_path, DENSE).key


def test_compressed(tmp_path):
    assert load(tmp_path, gzip.compress(DENSE.encode()), ".gz").key == load(tmp_path, DENSE).key


def test_an_omitted_label_has_its_first_declared_value(tmp_path):
    data = load(tmp_path, SPARSE.replace("b {0,1}", "b {1,0}"))
    assert data.train_labels[:, 1].all()


def test_the_xml_wins_and_labels_keep_their_column_order(tmp_path):
    data = load(tmp_path, DENSE, xml='<label name="b"><label name="ripe"/></label>')
    assert data.train_labels.tolist() == [[1, 0], [0, 0], [0, 1]]
    assert data.train_features[:, -1].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("split", "options", "rows"),
    [
        ("-split-number 2", {}, 2),
        ("-split-percentage 50", {}, 1),
        ("-split-number 2", {"train_rows": 1}, 1),
    ],
)
def test_a_single_file_is_split(tmp_path, split, options, rows):
    data = load(tmp_path, DENSE.replace("-C -2", f"-C -2 {split}"), test=False, **options)
    assert data.train_features[:, 0].tolist() == [0.5, 0, -2][:rows]
    assert data.test_labels.tolist() == [[1, 0], [0, 0], [1, 1]][rows:]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("?,red,no,0,0", "'size' is missing"),
        ("{4 ?}", "'b' is missing"),
        ("nan,red,no,0,0", "'size' is not a finite"),
        ("1e60,red,no,0,0", "'size' is not a finite"),
        ("big,red,no,0,0", "holds text"),
        ("{0 big}", "holds text"),
        ("1,'9%',no,0,0", "'9%' is not a declared value"),
        ("1,red,no,0", "should hold 5 values"),
        ("1,red,no,0,0,{2}", "should hold 5 values"),
        ("{5 1}", "indices below 5"),
        ("{0 1,0 2}", "occurs twice"),
    ],
)
def test_a_bad_row_is_named(tmp_path, line, cause):
    with pytest.raises(UserError, match=rf"train\.arff, line 12: .*{cause}"):
        load(tmp_path, f"{DENSE}\n{line}\n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@attribute size", "@atribute size", "line 2: cannot read"),
        ("numeric", "date", "line 2: cannot read"),
        ("{no,yes}", "{" + "x," * 80 + "not yet}", "line 4: cannot read"),
        ("ripe", "size", "line 4: its name is taken"),
        ("numeric", "string", "'size' is a string"),
        ("{no,yes}", "{no,yes,no}", "declares a value twice"),
        ("@data\n", "", "line 7: cannot read"),
        (DENSE, HEADER, "holds no rows"),
        (DENSE, "\n", "no '@data' line"),
        (": -C -2", "", "nothing says which attributes are labels"),
        ("-C -2", "-C 1", "line 8: label 'size' should be 0 or 1"),
        ("-C -2", "-C -4", "label 'colour' should be declared"),
        ("-C -2", "-C 5", "all its attributes are labels"),
    ],
)
def test_a_bad_header_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=rf"train\.arff.*{message}"):
        load(tmp_path, DENSE.replace(old, new))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": DENSE.replace("no,yes", "yes,no")}, r"test\.arff: attribute 3 \('ripe'\)"),
        ({"test": False}, "nothing says which rows to test on"),
        ({"test": False, "train_rows": 3}, "leaves one side empty"),
        ({"train_rows": 1}, "not both"),
        ({"xml": '<label name="rip"/>'}, r"labels\.xml does not fit.*did you mean 'ripe'"),
        ({"xml": ""}, "names no labels"),
        ({"xml": "<label"}, "not well-formed XML.*line 1"),
    ],
)
def test_files_and_options_that_do_not_fit(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, DENSE, **options)


@pytest.mark.usefixtures("no_downloads")
def test_yeast_is_the_same_from_mulan_and_libsvm(real):
    train, test = (real(f"yeast/yeast-{part}.arff.gz") for part in ("train", "test"))
    assert (
        Arff(train=train, test=test, labels=real("yeast/yeast.xml")).load().key
        == Yeast().load().key
    )


@pytest.mark.usefixtures("no_downloads")
def test_yeast_is_the_same_from_meka_and_libsvm(real):
    meka, libsvm = Arff(train=real("yeast/meka/Yeast.arff.bz2")).load(), Yeast().load()
    assert np.array_equal(meka.test_features, libsvm.test_features)
    assert meka.key == libsvm.key
