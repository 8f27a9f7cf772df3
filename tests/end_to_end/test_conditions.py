import pytest

from unskew.conditions import as_predicates


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("income=>50K", [("income", "=", ">50K")]),
        ("loan amount >= 45 and sex==F", [("loan amount", ">=", "45"), ("sex", "=", "F")]),
        (
            "land=Trinidad and Tobago and age<30",
            [("land", "=", "Trinidad and Tobago"), ("age", "<", "30")],
        ),
        ("race in (A, B) and age is missing", [("race", "in", ["A", "B"]), ("age", "missing")]),
    ],
)
def test_conditions_are_read_as_people_type_them(text, expected):
    assert [tuple(each.values()) for each in as_predicates(text)] == expected
