import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cosparse.formats import FormatOptions

RNG = np.random.default_rng(0)
SIGNAL = [
    1.5,
    -2.25,
    3.5,
    *(np.round(36 * np.sin(np.arange(57) / 4) + RNG.normal(0, 4, 57)) / 4 + 0).tolist(),
]
MATRIX = FormatOptions(is_matrix=True)


def table(step=0, delimiter=",", decimal=".", ending="\n"):
    rows = [["time_s", "note", "volts"]]
    rows += [[f"{at / 2}", "ok", f"{value + step}"] for at, value in enumerate(SIGNAL)]
    return "".join(delimiter.join(cell.replace(".", decimal) for cell in row) + ending for row in rows)


SAVED = {
    "clean": table,
    "semicolons and decimal commas": lambda step: table(step, ";", ","),
    "tabs": lambda step: table(step, "\t"),
    "byte-order mark and CRLF": lambda step: "\ufeff" + table(step, ending="\r\n"),
    "title": lambda step: "Run 3, second try\n\n" + table(step),
    "padded title": lambda step: "Run 3;;\n;;\n" + table(step, ";", ","),
    "sep line": lambda step: "sep=;\n" + table(step, ";"),
    "empty rows": lambda step: table(step, ending="\n,,\n\n"),
    "units": lambda step: table(step).replace("volts\n", "volts\n(s),,(V)\n"),
    "no header": lambda step: table(step).partition("\n")[2],
    "totals and a note": lambda step: table(step) + "Total,,4.5\nExported today\n",
    "awkward text": lambda step: table(step).replace("ok", '"=1+1; ""a"",\nb"'),
    "not UTF-8": lambda step: table(step).replace("ok", "\udcb5V"),
    "no last newline": lambda step: table(step).rstrip(),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.csv"


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_only_the_signal_changes_however_it_was_saved(path, rewrite, header, saved):
    path.write_bytes(saved(0).encode(errors="surrogateescape"))
    assert header(path).read().tolist() == SIGNAL
    assert rewrite(path).read_bytes() == saved(1).encode(errors="surrogateescape")


def test_integers_stay_integers_and_gaps_stay_gaps(path, rewrite):
    path.write_text("a,b,label\n5,1,0\n,9,1\n2,NA,2\n7,3,0\n1,8,1\n")
    assert rewrite(path, 0.7, options=MATRIX).read_text() == "a,b,label\n6,2,0\n,10,1\n3,NA,2\n8,4,0\n2,9,1\n"
    assert (
        rewrite(path, 0.5, dtype="float32", options=FormatOptions(("B",))).read_text().split()[1] == "5,1.5,0"
    )
    assert_array_equal(np.load(rewrite(path, 0, name="a.npy", options=MATRIX))[1], [np.nan, 9])


@pytest.mark.parametrize(
    ("text", "cause", "options", "first"),
    [
        ("v\n1,5\n3,25\n2,5\n", "two numbers or one", FormatOptions(("v",), delimiter=";"), "2,5"),
        ("t;v\n0;1,234\n1;3,500\n2;2,125\n", "--decimal", FormatOptions(("v",), decimal=","), "0;2,234"),
        ("a,b\n1,4\n3,oops\n2,9\n5,1\n", "line 3 has 'oops' in column 2", FormatOptions(("a",)), "2,4"),
        ("t,v\n0,1\n1,2\n2,4\n", "--columns", FormatOptions(("2",)), "0,2"),
    ],
)
def test_ambiguity_is_named_and_can_be_settled(path, rewrite, text, cause, options, first):
    path.write_text(text)
    with pytest.raises(ValueError, match=cause):
        rewrite(path, options=MATRIX)
    assert rewrite(path, options=options).read_text().split()[1] == first


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table().encode("utf-16"), "UTF-16"),
        (table().replace("1.5", "about 1.5", 1).encode(), "line 2 has 'about 1.5'"),
        (b"a,b\nx,y\n", "no column of numbers"),
        (table().replace("3.5", "3,5").encode(), "line 4 has 4 cells"),
    ],
)
def test_an_unreadable_table_is_explained(path, header, content, cause):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        header(path)


def wave(rng, count=400, period=50, sigma=0.3):
    return np.sin(2 * np.pi * np.arange(count) / period) + rng.normal(0, sigma, count)


OTHERS = {
    "random identifiers": lambda rng: rng.integers(1000, 9999, 400),
    "identifiers in blocks": lambda rng: rng.integers(1000, 9999, 20).repeat(20),
    "identifiers in every round": lambda rng: np.tile(rng.integers(1000, 9999, 10), 40),
    "identifiers in rough order": lambda rng: 1000 + np.argsort(np.arange(400) + rng.normal(0, 5, 400)),
    "a status": lambda rng: rng.choice([200, 301, 404, 500], 400),
    "a status that lasts": lambda rng: rng.choice([1, 2, 3, 5, 8, 13, 21], 200).repeat(2),
    "long serials": lambda rng: 10**17 + (1e15 * (2 + wave(rng))).astype(int),
    "postal codes": lambda rng: [f"{code:05.0f}" for code in 5000 + 900 * wave(rng)],
    "a clock that restarts": lambda rng: rng.uniform(0.5, 1.5, (40, 10)).cumsum(axis=1).ravel().round(3),
    "a countdown": lambda rng: -rng.uniform(0.5, 1.5, (8, 50)).cumsum(axis=1).ravel().round(3),
    "a sweep": lambda rng: abs(np.arange(400) % 100 - 50) / 10,
    "unrelated subjects' weights": lambda rng: rng.normal(70, 10, 400).round(1),
}
SIGNALS = {
    "a weak wave": lambda rng: wave(rng, sigma=1),
    "a high tone": lambda rng: wave(rng, period=3.3),
    "integers": lambda rng: (500 + 20 * wave(rng)).astype(int),
    "wide integers": lambda rng: (1e6 * wave(rng)).astype(int),
    "a noisy ramp": lambda rng: np.arange(400) + rng.normal(0, 3, 400),
    "steps": lambda rng: rng.uniform(0, 9, 8).repeat(50) + rng.normal(0, 1, 400),
}


@pytest.mark.parametrize("kind", OTHERS | SIGNALS)
def test_a_column_changes_only_if_it_behaves_like_a_signal(path, header, kind):
    for rng in map(np.random.default_rng, range(10)):
        rows = zip(wave(rng), (OTHERS | SIGNALS)[kind](rng), strict=True)
        path.write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))
        assert header(path).name == ("a, b" if kind in SIGNALS else "a")


@pytest.mark.parametrize("name", ["SubjectID", "patient id", "Status", "error_code", "Time (s)"])
def test_a_heading_can_protect_a_column(path, header, name):
    path.write_text(f"humid,{name}\n" + "".join(f"{value},{value}\n" for value in SIGNAL))
    assert header(path).name == "humid"
