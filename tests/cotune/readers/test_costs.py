import pytest

from cotune.errors import InputError
from cotune.readers import Cost, read_costs

HEADER = "layer,design,time_ms\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "costs.csv").write_bytes(text.encode(encoding))
        return read_costs(tmp_path / "costs.csv")

    return read


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (HEADER + "größe,none,12.5\nw3,big,0.25", (2, 3)),
        (
            "\ufeffLayer; Design; Time (ms);\r\n\r\ngröße; None; 12.5;\r\n;;;\r\nw3; big; .25;",
            (3, 5),
        ),
        (
            'Run 2\n\ntime_ms\tnote\tlayer\tdesign\n12.5\t"a\nb"\tgröße\tnone\n25e-2\t\tw3\tbig',
            (4, 6),
        ),
        ("layer;design;time_ms\ngröße;none;12,500\nw3;big;0,25 ms", (2, 3)),
    ],
)
def test_tables_as_people_save_them(read, text, lines):
    assert read(text) == [Cost("größe", "none", 12.5, lines[0]), Cost("w3", "big", 0.25, lines[1])]


def test_all_bad_rows_are_listed(read):
    rows = {
        "a,none,2": "already on line 2",
        "b,none,1,5": "'5' is under no column",
        'c,none,"1,234"': "decimal point",
        "d,none,-1": "number from 0",
        "e,none,nan": "number from 0",
        "\x1b[32mg,none,1": "printable",
        "f,none": "no value for time_ms",
    }
    with pytest.raises(InputError) as error:
        read(HEADER + "a,none,1\n" + "\n".join(rows))
    messages = str(error.value).splitlines()
    for line, (message, cause) in enumerate(zip(messages, rows.values(), strict=True), start=3):
        assert f"costs.csv, line {line}: " in message
        assert cause in message


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        ("layer,design,time\na,none,1", "utf-8", "the first line is 'layer,design,time'"),
        ("layer,design,time_ms,time_ms\na,none,1,2", "utf-8", "two time_ms columns"),
        (HEADER, "utf-8", "no rows"),
        ("layer;design;time_ms\na;none;1,234\nb;none;7", "utf-8", "line 2: time_ms is '1,234'"),
        ("layer;design;time_ms\na;none;1.234\nb;none;0,5", "utf-8", "line 3: time_ms is '0,5'"),
        (HEADER + "größe,none,1", "cp1252", "save it as CSV UTF-8"),
    ],
)
def test_bad_tables(read, text, encoding, cause):
    with pytest.raises(InputError, match=cause):
        read(text, encoding)
