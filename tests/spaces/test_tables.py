import numpy as np
import pytest

from neuromvica.errors import InputError
from neuromvica.spaces import files
from neuromvica.spaces.parcels import read_parcel_series
from neuromvica.spaces.tables import read_table

TEXT = "left\tright\n1.5\tn/a\n-2\t3e2\n"


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "table.tsv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.upper(),
        TEXT.rstrip(),
        "\n" + TEXT + "\n\t\n",
        TEXT.replace("\t", " \t "),
        TEXT.replace("n/a", ""),
        '"left"\t"right"\n"1.5"\t"n/a"\n"-2"\t"3e2"\n',
    ],
)
def test_ways_of_saving_give_the_same_numbers(save, text):
    values = read_table(save(text), timed=True).numbers(["right", "left"])
    np.testing.assert_array_equal(values, [[np.nan, 1.5], [300, -2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "only blank lines"),
        (TEXT.replace("\n-2", "\n\n-2"), "line 3 is empty"),
        (TEXT.replace("\n1.5", "\n\t\n1.5"), "line 2 is empty"),
        (TEXT.replace("\t", ";"), "has no tabs"),
        ("My study\n" + TEXT, "no title above"),
        ("Results\t\n\t\n" + TEXT, "no title above"),
        (TEXT + "4\n", "line 4 has 1 tab-separated"),
        (TEXT + "4\t5\t6\n", "line 4 has 3 tab-separated"),
        (TEXT.replace("3e2", "3,2"), "line 3 has '3,2' in column 'right'"),
        (TEXT.replace("right", "left"), "repeats left"),
        (TEXT.replace("left", ""), "column headed ''"),
        (TEXT.replace("left", "Time"), "column headed 'Time'"),
        (TEXT.partition("\n")[2], "column headed '1.5'"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (TEXT.encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_series_that_cannot_be_trusted_is_explained(save, content, message):
    with pytest.raises(InputError, match=f"table.tsv.*{message}"):
        read_parcel_series(save(content))


def test_labels_stay_strings_and_empty_rows_are_skipped_outside_time(save):
    table = read_table(save("name\n001\n\nNone\nn/a\n"), timed=False)
    assert table.strings("name") == ["001", "None", ""]


def test_json_with_a_byte_order_mark_is_read(save):
    assert files.read_json(save('\ufeff{"RepetitionTime": 2}\r\n')) == {"RepetitionTime": 2}


def test_an_oversized_file_is_refused_unread(save):
    path = save(TEXT)
    with path.open("r+b") as stream:
        stream.truncate(files.MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit for a text file is 512 MiB"):
        read_table(path, timed=True)
