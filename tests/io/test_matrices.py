"""Matrices in files, as NumPy, pandas, R, MATLAB, Octave and spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest
from helpers import CART, case_of, only, settings_of, write_study
from saving import following_advice, save_v73
from scipy.io import savemat
from scipy.io.matlab import MatlabObject
from scipy.sparse import csc_array

import pinklqr as pl
from pinklqr.experiments._study import read_study
from pinklqr.io.arrays import read_matrix
from pinklqr.study.reading import StudyError

A = np.array([[1, 0.125], [-0.5, 2]])
OCTAVE = (
    "# Created by Octave 8.4.0\n# name: G\n# type: matrix\n# rows: 2\n# columns: 2\n 1 0\n 0 1\n"
)


def read(path, key="G", **reference):
    study = {"systems": {"cart": CART | {key: {"file": path.name, **reference}}}}
    return getattr(read_study([write_study(path.parent, study)]).systems["cart"], key)


@pytest.mark.parametrize("save", [savemat, save_v73])
def test_matlab_files(tmp_path, save):
    path = tmp_path / "plant.mat"
    arrays = {"G": A, "R": np.array([[2.0]]), "mask": np.array([[True, False]])}
    save(path, arrays | {"sys": {"A": A.T, "inner": {"B": A[:, :1]}}})
    assert read(path) == A.tolist()
    assert (read(path, "R"), read(path, "mask")) == (2, [1, 0])
    assert (read(path, name="sys.A"), read(path, "H", name="sys.inner.B")) == (
        A.T.tolist(),
        [1, -0.5],
    )
    with pytest.raises(StudyError, match=r"struct.*sys\.A"):
        read(path, name="sys")
    with pytest.raises(StudyError, match=r"no array 'sys\.C'. It has A, inner"):
        read(path, name="sys.C")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("G.npy", lambda path: np.save(path, A)),
        ("G.npy", lambda path: np.save(path, np.asfortranarray(A, dtype=">f4"))),
        ("plant.npz", lambda path: np.savez_compressed(path, G=A)),
        ("plant.mat", lambda path: savemat(path, {"G": csc_array(A)})),
        ("G.csv", lambda path: np.savetxt(path, A)),
        ("G.csv", lambda path: np.savetxt(path, A, delimiter=",", header="x; v")),
    ],
)
def test_files_that_libraries_write(tmp_path, name, save):
    save(tmp_path / name)
    assert read(tmp_path / name) == A.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "1,0.125\n-0.5,2\n",
        "\ufeff1,0.125,,\r\n−0.5,2,,\r\n,,,\r\n",
        "sep=;\n1;0,125\n-0,5;2\n",
        '1,"0,125"\n"-0,5",2',
        "1\t0.125\n-0.5\t2\n",
        "   1.0000000e+00   1.2500000e-01\n  -5.0000000e-01   2.0000000e+00\n",
        "The plant\n,x,v\nx,1,0.125\nv,-0.5,2\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "G.csv").write_text(text, "utf-8")
    assert read(tmp_path / "G.csv") == A.tolist()


def from_r(matrix, separator=",", decimal=".", corner=True):
    """What write.csv and write.csv2 write, or without the corner write.table."""
    rows = [['""'] * corner + [f'"V{j + 1}"' for j in range(matrix.shape[1])]]
    for i, row in enumerate(matrix, 1):
        rows.append([f'"{i}"', *(f"{x:g}".replace(".", decimal) for x in row)])
    return "\n".join(map(separator.join, rows)) + "\n"


def named(matrix):
    return pd.DataFrame(matrix).add_prefix("c")


def plain(matrix, separator=",", decimal="."):
    """What MATLAB's writematrix and spreadsheets write."""
    return "\n".join(separator.join(f"{x:g}".replace(".", decimal) for x in row) for row in matrix)


EVIDENT = {
    "to_csv": lambda m: pd.DataFrame(m).to_csv(),
    "to_csv, named": lambda m: named(m).to_csv(),
    "to_csv, named, no index": lambda m: named(m).to_csv(index=False),
    "to_csv, bare": lambda m: named(m).to_csv(index=False, header=False),
    "to_csv, tabs": lambda m: pd.DataFrame(m).to_csv(sep="\t"),
    "to_csv, European": lambda m: pd.DataFrame(m).to_csv(sep=";", decimal=","),
    "to_csv, quoted": lambda m: pd.DataFrame(m).to_csv(quoting=1),
    "to_csv, below a comment": lambda m: "# a, b\n" + pd.DataFrame(m).to_csv(),
    "to_csv, twice": lambda m: named(m).reset_index(names="Unnamed: 0").to_csv(),
    "to_csv, rows of text": lambda m: pd.DataFrame(m).add_prefix("s", axis=0).to_csv(),
    "write.csv": from_r,
    "write.csv2": lambda m: from_r(m, ";", ","),
    "write.table": lambda m: from_r(m, " ", corner=False),
    "write.table, no header": lambda m: from_r(m, " ").split("\n", 1)[1],
    "writetable": lambda m: named(m).add_prefix("s", axis=0).to_csv(index_label="Row"),
}
OPEN = {
    "to_csv, no index": lambda m: pd.DataFrame(m).to_csv(index=False),
    "to_csv, no header": lambda m: pd.DataFrame(m).to_csv(header=False),
    "to_csv, named index": lambda m: pd.DataFrame(m).to_csv(index_label="state"),
    "to_csv, all named": lambda m: named(m).to_csv(index_label="state"),
    "to_csv, filtered": lambda m: named(m).rename(index=lambda i: 3 * i + 2).to_csv(),
    "to_csv, text, no header": lambda m: named(m).add_prefix("s", axis=0).to_csv(header=False),
    "write.table, unquoted": lambda m: from_r(m, " ", corner=False).replace('"', ""),
    "writematrix": plain,
    "Excel, European": lambda m: "\ufeff" + plain(m, ";", ","),
}
MATRICES = [
    ("G", A),
    ("G", [[0, 1], [0, 0]]),
    ("G", [[0, 1], [1, 0]]),
    ("H", [[0.005], [0.1]]),
    ("H", [[0.005, 0.1]]),
    ("H", [[0], [1]]),
    ("H", [[0, 1], [1, 0.5]]),
    ("Q", [[10], [1]]),
    ("Q", [[0], [1]]),
    ("Q", [[10, 1]]),
    ("Q", [[1, 2], [2, 5]]),
    ("K", [[1.5, 3]]),
    ("s0_mean", [[0], [0.5]]),
]


@pytest.mark.parametrize("writer", EVIDENT | OPEN)
@pytest.mark.parametrize(("key", "matrix"), MATRICES)
def test_a_table_gives_its_matrix_or_advice_that_does(tmp_path, writer, key, matrix):
    path, matrix = tmp_path / "table.csv", np.array(matrix, float)
    text = (EVIDENT | OPEN)[writer](matrix)
    path.write_text(text, "utf-8")
    truth = {
        "header": writer == "to_csv, no index",
        "index": writer not in ("to_csv, no index", "writematrix", "Excel, European"),
        "decimal": "," if "European" in writer else ".",
    }
    if writer in OPEN and len(matrix) == 1 and truth["index"] and "text" not in writer:
        found = read(path, key, index=True)  # one label does not count up, and looks like data
    else:
        advice = truth if writer in OPEN else {}
        found = following_advice(lambda **keys: read(path, key, **keys), advice)
    assert found == matrix.squeeze().tolist()


@pytest.mark.parametrize(
    "text",
    [
        pd.Series([0.005, 0.1]).to_csv(),
        pd.Series([0.005, 0.1], name="H").to_csv(),
        pd.Series([0.005, 0.1]).to_csv(index=False),
        '"","x"\n"1",0.005\n"2",0.1\n',
    ],
)
def test_an_index_is_not_a_second_action(tmp_path, text):
    (tmp_path / "H.csv").write_text(text)
    study = only(systems={"cart": CART | {"H": {"file": "H.csv"}}}, cost_split=True)
    problem = case_of(write_study(tmp_path, study)).problem
    assert pl.optimal_gain(problem, pl.ColoredNoise()).cost == pytest.approx(70.79, abs=0.005)


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("G", "0,1\n0,0", [[0, 1], [0, 0]]),
        ("G", "0,1\n1,0", [[0, 1], [1, 0]]),
        ("G", "0,1\n0,1\n0,0", [[0, 1], [0, 0]]),
        ("G", "0,1,2\n1,0,0\n2,0,0", [[0, 1, 2], [1, 0, 0], [2, 0, 0]]),
        ("H", "0\n1", [0, 1]),
        ("H", "0\n0\n1", [0, 1]),
        ("Q", "1,2\n2,5", [[1, 2], [2, 5]]),
        ("Q", "0,0\n0,1", [[0, 0], [0, 1]]),
        ("Q", "0,1\n10.0,1.0", [10, 1]),
        ("K", "x,v\n1,0.5", [1, 0.5]),
    ],
)
def test_a_shape_settles_what_is_a_label(tmp_path, key, text, expected):
    (tmp_path / "table.csv").write_text(text)
    assert read(tmp_path / "table.csv", key) == expected


@pytest.mark.parametrize(
    ("text", "truth", "expected"),
    [
        ("0,005\n0,1", {"decimal": ","}, [0.005, 0.1]),
        ("# H, per step\n0,005\n0,1", {"decimal": ","}, [0.005, 0.1]),
        ("3,5\n0,1", {"decimal": "."}, [[3, 5], [0, 1]]),
        ("1,250\t2\n3\t4", {"decimal": ","}, [[1.25, 2], [3, 4]]),
    ],
)
def test_the_decimal_mark_can_be_given(tmp_path, text, truth, expected):
    (path := tmp_path / "H.csv").write_text(text)
    assert following_advice(lambda **keys: read(path, "H", **keys), truth) == expected


def test_limits_and_axes_take_the_keys_and_pass_them_on_to_the_jobs(tmp_path):
    (tmp_path / "high.csv").write_text(pd.DataFrame(np.full((3, 2), 9.0)).to_csv(index=False))
    (tmp_path / "beta.csv").write_text("0\n1\n2\n")

    def settings(high, beta):
        grid = {"horizon": 2, "state_limits": [None, high], "sweep": {"beta": beta}}
        return settings_of(write_study(tmp_path, only(cost_grid=grid)))["cost_grid", "cart"]

    high, beta = {"file": "high.csv", "header": True}, {"file": "beta.csv"}
    assert settings(high, beta | {"header": True}) == settings([[9, 9]] * 3, [1, 2])
    assert settings(high, beta | {"header": False}) == settings([[9, 9]] * 3, [0, 1, 2])
    assert settings(high, [1, 2]) != settings(high, [0, 1, 2])
    with pytest.raises(StudyError, match=r"state_limits.*`header: true`"):
        settings({"file": "high.csv"}, [1])


def test_a_key_for_tables_is_not_ignored_elsewhere(tmp_path):
    np.save(tmp_path / "G.npy", A)
    with pytest.raises(StudyError, match="has no `index`"):
        read(tmp_path / "G.npy", index=True)


def test_whole_numbers_and_booleans_in_a_table(tmp_path):
    for key, text, expected in (
        ("G", "1,1\n0,1", [[1, 1], [0, 1]]),
        ("mask", "TRUE,FALSE", [1, 0]),
        ("mask", "1,1\n0,1", [[1, 1], [0, 1]]),
    ):
        (tmp_path / "table.csv").write_text(text)
        assert read(tmp_path / "table.csv", key) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("H.csv", b"0,005\n0,1\n", "0,005 may be two columns, or one number with a decimal comma"),
        ("H.csv", b"1,250\t2\n3\t4\n", "thousands separator"),
        ("H.csv", b",0.005\n0.5,0.1\n", "line 1.*a cell is empty"),
        ("H.csv", b'0.005\n""\n', "line 2.*a cell is empty"),
        ("H.csv", b"a,b\n0.005,\n0.1,\n", "line 2.*a cell is empty"),
        ("H.csv", b"NA\n0.1\n", "NaN"),
        ("H.csv", b"1.250;2,5\n3;4\n", "line 1: 1.250 does not go with the decimal mark"),
        ("H.csv", b"1.5,2\n3\n", "line 2: the rows differ in length"),
        ("H.csv", b"1.5\nx\n", "line 2: 'x' is not a number"),
        ("H.csv", "1\n2".encode("utf-16"), "not UTF-8"),
        ("H.csv", b"", "empty"),
        ("H.csv", b"#N/A\n0.1\n", "spreadsheet error #N/A"),
        ("H.csv", b"1.5,#DIV/0!\n0,#REF!\n", "spreadsheet error #DIV/0!"),
        ("H.xlsx", b"", "must be a .npz, .npy, .mat, .nc or .csv file"),
        ("H.mat", OCTAVE.encode(), r"save\('-v7'"),
        *[
            (f"H.{kind}", b"x" * n, "not a readable")
            for kind in ("npy", "npz", "mat")
            for n in (0, 500)
        ],
    ],
)
def test_what_cannot_be_read_gets_a_message(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StudyError, match=f"systems.cart.H.*{message}"):
        read(tmp_path / name, "H")


@pytest.mark.parametrize("save", [savemat, save_v73])
def test_a_cut_matlab_file(tmp_path, save):
    path = tmp_path / "plant.mat"
    save(path, {"G": A})
    whole = path.read_bytes()
    for size in (100, 140, len(whole) - 10):
        path.write_bytes(whole[:size])
        with pytest.raises(StudyError, match=r"not a readable.*save\("):
            read(path)


@pytest.mark.parametrize("name", ["sys", "sys.A"])
def test_a_matlab_object(tmp_path, name):
    system = MatlabObject(np.array([[(np.uint32(7),)]], dtype=[("Data_", object)]), "ss")
    savemat(tmp_path / "plant.mat", {"sys": system})
    with pytest.raises(StudyError, match="ssdata"):
        read(tmp_path / "plant.mat", name=name)


@pytest.mark.parametrize("first", ["1.0D-3", "5%", "1.o"])
def test_a_mistyped_first_number_is_no_title(tmp_path, first):
    (tmp_path / "R.csv").write_text(f"{first}\n0.5\n0.2\n")
    with pytest.raises(ValueError, match=r"line 1: .* is not a number"):
        read_matrix("R", str(tmp_path / "R.csv"))


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_unused_descriptor_matrix_is_mentioned(tmp_path):
    path = tmp_path / "plant.mat"
    for variables, name in ({"A": A, "E": 2 * A}, "A"), ({"sys": {"A": A, "E": 2 * A}}, "sys.A"):
        savemat(path, variables)
        with pytest.warns(UserWarning, match="also holds E, which is not used"):
            read(path, name=name)
    for E in np.eye(2), np.ones((2, 1)):  # the second takes in a disturbance
        savemat(path, {"A": A, "E": E})
        assert read(path, name="A") == A.tolist()
