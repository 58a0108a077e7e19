"""Matrices in files, as NumPy, MATLAB, Octave and spreadsheets save them."""

import hdf5storage
import numpy as np
import pytest
from helpers import CART, write_study
from scipy.io import savemat
from scipy.io.matlab import MatlabObject
from scipy.sparse import csc_array

from pinklqr.study.reading import StudyError, read_study

A = np.array([[1, 0.125], [-0.5, 2]])
OCTAVE = (
    "# Created by Octave 8.4.0\n# name: G\n# type: matrix\n# rows: 2\n# columns: 2\n 1 0\n 0 1\n"
)


def read(path, key="G", **reference):
    study = {"systems": {"cart": CART | {key: {"file": path.name, **reference}}}}
    return getattr(read_study([write_study(path.parent, study)]).systems["cart"], key)


def save_v73(path, arrays):
    hdf5storage.savemat(str(path), arrays, format="7.3", store_python_metadata=False)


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
        ("H.csv", b",0\n0,0.005\n1,0.1\n", "line 1.*without an index"),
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
