"""Demonstrations as people save them give the same primitive, or advice that does."""

import numpy as np
import pandas as pd
import pytest
from helpers import case_of, only, settings_of, write_study
from numpy.testing import assert_allclose
from saving import following_advice, save_v73
from scipy.io import savemat

import pinklqr as pl

TIME = np.linspace(0, 2, 200)
PATHS = np.array([np.c_[np.sin(k * TIME), k * TIME**2] for k in (1, 2, 3)])  # (N, T, d)
TABLE = pd.concat(
    pd.DataFrame({"demo_id": i, "t": TIME, "x": x, "y": y}) for i, (x, y) in enumerate(PATHS.mT)
)
FLAT = TABLE.reset_index(drop=True)
UNNAMED = pd.DataFrame(FLAT.to_numpy())


def read(file, **keys):
    return pl.MovementPrimitive.from_demonstrations({"file": file} | keys, 31)


def check(found, paths=PATHS):
    expected = pl.MovementPrimitive.from_demonstrations(paths, 31)
    assert_allclose(found.mean, expected.mean, atol=1e-12, strict=True)
    assert_allclose(found.cov, expected.cov, atol=1e-12, strict=True)


def cell(entries):
    array = np.empty((1, len(entries)), object)
    for i, entry in enumerate(entries):
        array[0, i] = entry
    return array


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        (FLAT.to_csv(index=False), {}),
        (FLAT.to_csv(), {}),
        (TABLE.to_csv(), {}),
        (TABLE.reset_index().to_csv(), {}),
        (
            TABLE.reset_index()
            .set_index(["demo_id", "index"])
            .rename_axis(["demo", None])
            .to_csv(),
            {},
        ),
        (FLAT.assign(X=FLAT.index + 1)[["X", *FLAT]].to_csv(quoting=2), {}),
        (FLAT[["demo_id", "x", "y"]].assign(elapsed=FLAT.t).to_csv(index=False), {"time": 4}),
        (FLAT.to_csv(sep=";", decimal=","), {}),
        (FLAT.set_axis(FLAT.index + 1).to_csv(quoting=2), {}),
        ("# " + FLAT.to_csv(index=False), {}),
        (FLAT[["t", "x", "y", "demo_id"]].to_csv(index=False), {}),
        (FLAT.sort_values("t").to_csv(index=False), {}),
        (FLAT.rename(columns={"t": "Time (s)"}).to_csv(index=False), {}),
        (FLAT.assign(step=TABLE.index).to_csv(index=False), {}),
        (FLAT.assign(demo_id="take " + FLAT.demo_id.astype(str)).to_csv(index=False), {}),
        (FLAT.drop(columns="t").to_csv(header=False), {}),
        (pd.concat(dict(enumerate(map(pd.DataFrame, PATHS)))).to_csv(), {"time": 2}),
        (FLAT.rename(columns={"t": "Zeit"}).to_csv(index=False), {"time": 2}),
        (FLAT.to_csv(index=False, header=False), {"time": 2}),
        (UNNAMED.to_csv(index=False), {"time": 2}),
        (UNNAMED.to_csv(), {"time": 2}),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_tables(tmp_path, text, truth):
    (path := tmp_path / "shown.csv").write_text(text)
    check(following_advice(lambda **keys: read(path, **keys), truth))


def test_samples_are_placed_at_their_times(tmp_path):
    path = tmp_path / "shown.csv"
    path.write_text("demo_id,t,x,y\n1,0,0,0\n1,0.1,1,2\n1,1,10,20\n2,5,0,0\n2,9,8,16\n2,10,10,20\n")
    found = pl.MovementPrimitive.from_demonstrations(path, 3)
    assert_allclose(found.mean, [[0, 0], [5, 10], [10, 20]])
    assert_allclose(found.cov, 0, atol=1e-20)


def test_an_output_that_looks_like_a_time(tmp_path):
    path, paths = tmp_path / "shown.csv", np.dstack([np.tile(TIME, (3, 1)), PATHS])
    FLAT.to_csv(path, index=False, header=False)
    check(following_advice(lambda **keys: read(path, **keys), {"time": False}), paths)
    FLAT.assign(t=-FLAT.t).to_csv(path, index=False)
    paths[..., 0] *= -1
    check(following_advice(lambda **keys: read(path, **keys), {"time": False}), paths)


LASA = [{"pos": p.T, "t": TIME[None], "vel": 0 * p.T, "dt": 0.01} for p in PATHS]
STRUCTS = np.array([[(p.T, TIME) for p in PATHS]], [("pos", object), ("t", object)])


@pytest.mark.parametrize("save", [savemat, save_v73])
@pytest.mark.parametrize(
    ("variables", "truth"),
    [
        ({"demos": cell(LASA), "dt": 0.01}, {}),
        ({"demos": STRUCTS}, {}),
        ({"demos": cell(list(PATHS))}, {}),
        ({"demos": cell(list(PATHS.mT)), "t": TIME}, {}),
        ({"demos": cell(list(PATHS.mT))}, {"layout": "dT"}),
        ({"demos": cell([{"pos": p.T} for p in PATHS])}, {"layout": "dT"}),
        (dict(zip("abc", PATHS.mT, strict=True)), {"layout": "dT"}),
        ({"demos": PATHS.transpose(1, 2, 0)}, {"layout": "TdN"}),
        ({"demos": PATHS.T, "t": TIME}, {"layout": "dTN"}),
    ],
)
def test_matlab_layouts(tmp_path, save, variables, truth):
    save(path := tmp_path / "shown.mat", variables)
    if truth:
        with pytest.raises(ValueError, match="200 samples"):
            read(path)
    check(following_advice(lambda **keys: read(path, **keys), truth))


def test_lengths_that_differ_show_the_axis_of_the_samples(tmp_path):
    paths = [PATHS[0], PATHS[1, :150], PATHS[2, :90]]
    savemat(path := tmp_path / "shown.mat", {"demos": cell([p.T for p in paths])})
    check(read(path), paths)


def test_a_field_and_its_uneven_time_can_be_named(tmp_path):
    demos = [{"q": [[0.0, 1, 10]], "clock": [[0, 0.1, 1]]}, {"q": [[0.0, 10]], "clock": [[3.0, 4]]}]
    savemat(path := tmp_path / "shown.mat", {"demos": cell(demos)})
    with pytest.raises(ValueError, match=r"demos\.q"):
        read(path)
    check(read(path, name="demos.q", time="clock"), [[0, 10], [0, 10]])


def test_other_orders_of_a_stack(tmp_path):
    np.save(path := tmp_path / "shown.npy", PATHS.swapaxes(0, 1))
    check(following_advice(lambda **keys: read(path, **keys), {"layout": "TNd"}))
    savemat(path := tmp_path / "shown.mat", {"demos": PATHS[..., :1].transpose(1, 2, 0)})
    check(read(path, layout="TdN"), PATHS[..., 0])
    for layout in "Td", "TTN", "xyz":
        with pytest.raises(ValueError, match="letters NTd"):
            read(path, layout=layout)


def test_arrays_in_memory_are_not_taken_transposed():
    with pytest.raises(ValueError, match=r"\(2, 200\).*Transpose"):
        pl.MovementPrimitive.from_demonstrations(PATHS.mT)


def test_the_keys_of_a_study_reach_its_jobs(tmp_path):
    savemat(tmp_path / "shown.mat", {"demos": PATHS[:2].T})

    def study(layout):
        shown = {"file": "shown.mat", "layout": layout}
        guide = {"demonstrations": shown, "steps": 31, "tracking_gain": [1, 2]}
        return write_study(tmp_path, only(noise={"guide": guide}, cost_split=True))

    check(case_of(study("dTN")).noise_model.guide.primitive, PATHS[:2])
    assert settings_of(study("dTN")) != settings_of(study("NTd"))


def test_an_array_for_each_output_is_not_taken_for_a_demonstration(tmp_path):
    savemat(tmp_path / "shown.mat", {"x": PATHS[..., 0], "y": PATHS[..., 1], "t": TIME})
    with pytest.raises(ValueError, match="an array for each output"):
        read(tmp_path / "shown.mat")


def test_a_table_with_every_cell_quoted_and_an_empty_one(tmp_path):
    path = tmp_path / "shown.csv"
    path.write_text('"# demo","y"\n"1","0"\n"1","2" # fast\n"2","0"\n"2","4"\n')
    assert pl.MovementPrimitive.from_demonstrations(path).mean.tolist() == [[0], [3]]
    path.write_text("demo,y\n")
    with pytest.raises(ValueError, match="a row for each sample"):
        pl.MovementPrimitive.from_demonstrations(path)


def test_a_table_without_numbers_for_its_demonstrations_is_refused(tmp_path):
    np.savetxt(tmp_path / "one.csv", PATHS[0], delimiter=",")
    with pytest.raises(ValueError, match="demonstration's number"):
        pl.MovementPrimitive.from_demonstrations(tmp_path / "one.csv")
