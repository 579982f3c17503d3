"""Which column is what, and how a second file is matched to the first."""

import pytest

from svmopt.data import Preprocessor, ReadOptions, read_dataset, read_like, read_points, read_values
from svmopt.data.columns import pick
from svmopt.data.wording import as_keys
from svmopt.errors import InputError

TRAIN = "id,x,code,w,y\n1,1.5,007,2,a\n2,2.5,A,1,b\n3,3.5,B,1,a\n4,4.5,C,3,b\n"


@pytest.fixture
def csv(tmp_path):
    def write(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ("b1", ["b1"]),
        ("B1", ["b1"]),
        (1, ["a"]),
        ("2", ["2"]),
        (-1, ["c,d"]),
        ("c,d", ["c,d"]),
        ("a,b2", ["a", "b2"]),
        ("b*", ["b1", "b2"]),
        ("b1:2", ["b1", "b2", "2"]),
        ("-2:", ["2", "c,d"]),
        (["a", 1, "b?"], ["a", "b1", "b2"]),
    ],
)
def test_ways_to_name_columns(selector, expected):
    assert pick(selector, ["a", "b1", "b2", "2", "c,d"]) == expected


def test_roles(csv):
    data = read_dataset(csv(TRAIN), drop="id", data={"sample_weight": "w"})
    part = data.take([3, 0])
    assert data.X.names == ["x", "code"]
    assert (part.X.column("x").tolist(), part.y.tolist()) == ([4.5, 1.5], ["b", "a"])
    assert part.data["sample_weight"].tolist() == [3, 2]
    assert part.fingerprint() != data.fingerprint() == data.take([0, 1, 2, 3]).fingerprint()


def test_the_default_target_is_the_last_column_without_a_role(csv):
    assert read_dataset(csv("x,y,w\n1,a,5\n2,b,6\n"), data={"sample_weight": "w"}).layout.target == ["y"]


def test_one_class_data_has_no_target(csv):
    data = read_dataset(csv("a,b\n1,2\n3,4\n"), task="outlier")
    assert (data.X.names, data.y) == (["a", "b"], None)


def test_rows_without_a_target_are_set_aside(csv):
    data = read_dataset(csv("x,y\n1,0\n2,?\n3,1\n"))
    assert (data.y.tolist(), data.rows.tolist(), data.unlabeled.column("x").tolist()) == ([0, 1], [0, 2], [2])
    assert "Set aside 1 row" in data.notes[0]


def test_identifiers_are_left_out_unless_asked_for(csv):
    path = csv("name,x,y\n" + "".join(f"p{row},{row},{row % 2}\n" for row in range(30)))
    assert read_dataset(path).X.names == ["x"]
    assert "Left out 'name'" in read_dataset(path).notes[0]
    assert read_dataset(path, options=ReadOptions(text=["name"])).X.names == ["name", "x"]


@pytest.mark.parametrize(
    ("text", "roles", "message"),
    [
        (TRAIN, {"target": "cod"}, "Did you mean 'code'"),
        (TRAIN, {"drop": 9}, "no column 9"),
        (TRAIN, {"target": "y", "drop": "y"}, "cannot be the target"),
        (TRAIN, {"target": "w,y"}, "one target column"),
        (TRAIN, {"task": "multilabel"}, "several target columns"),
        (TRAIN, {"task": "regressor"}, "'y' must hold numbers"),
        ("x,y\n1,yes\n2,Yes\n3,no\n", {}, "both 'Yes' and 'yes'"),
        ("x,y\n1,0\n2,1\n3,l\n", {}, "line 4 has 'l'"),
        ("x,y\n" + "".join(f"{row},{row}.5\n" for row in range(30)), {}, "regressor"),
        ("x,w,y\n1,,a\n2,1,b\n", {"data": {"sample_weight": "w"}}, "'w' is blank in data row 1"),
        ("x,y\n1,0.5\n2,1.5\n", {}, "fractions.*--text"),
        ("y\na\nb\n", {}, "no features"),
    ],
)
def test_mistakes(csv, text, roles, message):
    with pytest.raises(InputError, match=message):
        read_dataset(csv(text), **roles)


@pytest.mark.parametrize(
    "text",
    [
        "id,x,code,w,y\n9,7,007,1,a\n",
        "code,more,X\n007,0,7\n",
        "x;code\n7,0;007\n",
        "9,7,007,1,a\n",
        "9,7,007,1\n",
        "7,007\n",
    ],
)
def test_new_rows_match_by_name_or_else_by_position(csv, text):
    train = read_dataset(csv(TRAIN), drop=["id", "w"])
    points = read_points(csv(text), train.layout)
    assert Preprocessor.fit(train.X, "none").transform(points).tolist() == [[7, 1, 0, 0, 0]]


def test_a_headerless_file_without_its_target_does_not_shift(csv):
    train = read_dataset(csv("1,a,10,20\n2,b,30,40\n"), target=2, drop=1)
    test = read_like(csv("3,50,60\n"), train.layout)
    assert (test.X.numbers(["3", "4"]).tolist(), test.y) == ([[50, 60]], None)


def test_numbers_as_names_are_known_again_without_the_target(csv):
    train = read_dataset(csv("0,1,2,Target\n5,3,1,1\n4,4,0,2\n"))
    assert read_points(csv("2,1,0\n7,8,9\n"), train.layout).numbers(["0", "1", "2"]).tolist() == [[9, 8, 7]]


def test_text_labels_stay_text_where_a_test_file_has_only_numeric_ones(csv):
    train = read_dataset(csv("x,y\n1,01\n2,many\n3,few\n"))
    assert read_like(csv("x,y\n5,01\n"), train.layout).y.tolist() == ["01"]


@pytest.mark.parametrize(("text", "message"), [("x,y\n1,a\n", "lacks 1 column.*'code'"), ("1,2,3\n", "by position")])
def test_new_rows_that_do_not_fit(csv, text, message):
    with pytest.raises(InputError, match=message):
        read_points(csv(text), read_dataset(csv(TRAIN), drop=["id", "w"]).layout)


def test_an_extra_input_from_its_own_file(csv):
    assert read_values(csv("weight\n0.5\n2\n")).tolist() == [0.5, 2]
    assert read_values(csv("5 2\n3 4\n")).tolist() == [[5, 2], [3, 4]]


def test_messages_can_name_config_keys():
    assert as_keys("pass --skip-rows 2, or --no-header.") == "pass skip_rows: 2, or header: false."
