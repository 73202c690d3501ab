import pytest

from cares.errors import ConflictError, InputError
from cares.labels.observation import unit_of
from cares.patients import group_for, groups_to_erase
from cares.sites import site_name


@pytest.mark.parametrize("spelling", ["123^^^HOSP", "00123", " 123 ", "0123^^^OTHER", "123.0", "123,00"])
def test_every_spelling_of_a_patient_is_one_unit(spelling):
    assert unit_of("a", spelling) == unit_of("b", "123") != unit_of("b", "1230")


def test_frames_that_arrive_together_without_a_patient_are_one_unit():
    assert group_for(None, study="1.2", digests=["a"]) == group_for("", study="1.2", digests=["b"])
    assert group_for(None, digests=["a", "b"]) not in (None, group_for(None, digests=["a", "c"]))
    assert group_for(None, digests=["a"]) is None


def test_erasure_takes_the_imported_half_but_never_guesses_between_issuers():
    assert groups_to_erase("123", None, ["123", "123^^^A", "1234"]) == ["123", "123^^^A"]
    assert groups_to_erase("123^^^A", None, ["123", "123^^^A"]) == ["123", "123^^^A"]
    assert groups_to_erase("123", "A", ["123", "123^^^A", "123^^^B"]) == ["123^^^A"]
    with pytest.raises(ConflictError, match="--issuer"):
        groups_to_erase("123", None, ["123^^^A", "123^^^B"])


def test_a_sites_name_is_one_however_it_is_typed():
    assert {site_name(name) for name in ("St Olav", " st\u00a0 olav ", "ST OLAV")} == {"st olav"}
    assert site_name("  ") is None
    with pytest.raises(InputError, match="printable"):
        site_name("a\0b")


@pytest.mark.parametrize(
    "spelling", ["1,200,345", "1.200.345", "1\u202f200\u202f345", "1'200'345", "12,00,345", "1,200,345.00"]
)
def test_thousands_that_a_spreadsheet_set_apart_make_no_second_patient(spelling):
    assert unit_of("a", spelling) == unit_of("b", "1200345")


def test_ids_that_only_look_like_numbers_stay_apart():
    ids = ["1", "1,000", "1.5", "15", "1-5", "1.2.3", "123"]
    assert len({unit_of("a", one) for one in ids}) == len(ids)
