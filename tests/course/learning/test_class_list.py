import pytest

from labctl.common.errors import InputError
from labctl.course.grading import class_list

NAMES = ["Ada Lovelace", "José Núñez"]


@pytest.mark.parametrize(
    "saved",
    [
        "Ada Lovelace\n\n José  Núñez \n",
        "Lovelace, Ada\r\nNúñez, José\r\n",
        'Name\n"Lovelace, Ada"\nNúñez, José\n',
        "\ufeffID,Full name,Email\r\n1,Ada Lovelace,a@example.com\r\n,,\r\n2,José Núñez,j@example.com\r\n",
        "sep=;\nStudents;;\n;;\nSurname;First name;Student\nLovelace;Ada;1\nNúñez;José;2\n",
        "Student\tID\r\nLovelace, Ada\t1\r\nNúñez, José\t2\r\n".encode("utf-16"),
        "Name,Surname\rAda,Lovelace\rJosé,Núñez",
    ],
)
def test_a_list_is_read_as_people_save_it(tmp_path, saved):
    (path := tmp_path / "class.csv").write_bytes(saved.encode() if isinstance(saved, str) else saved)
    assert class_list.compare(class_list.read(path), NAMES) == ([], [])


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (b"1,Ada Lovelace\n", "cannot tell which has the names"),
        (b"Ada;Lovelace\n", "cannot tell which has the names"),
        (b"Name\n", "has no names"),
        (b"PK\x03\x04", "Save it as CSV"),
        ("José".encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_list_that_is_unclear_is_refused(tmp_path, saved, message):
    (path := tmp_path / "class.csv").write_bytes(saved)
    with pytest.raises(InputError, match=message):
        class_list.read(path)


def test_one_hand_in_accounts_for_one_line_and_the_closest_name():
    listed = ["Wei Li", "Li Wei", "Sam Day", "Sam Day", "Zoë O'Neil"]
    absent, unlisted = class_list.compare(listed, ["li wei", "Sam Day", "Zoe O\u2019Neil", "Kim"])
    assert (absent, unlisted) == (["Wei Li", "Sam Day"], ["Kim"])
