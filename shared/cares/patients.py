"""Which frames belong to one patient, however a labels file or a DICOM header writes the id.

A frame's `group` is a patient id, with or without its issuer. Where no patient is named it stands for the
frame's study or file.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence

from cares.errors import ConflictError

#: HL7 writes an id and its issuer as `123^^^HOSP`.
_ISSUER = "^^^"
_STUDY, _FILE = "study:", "file:"
#: A number as a spreadsheet may save it: with its thousands set apart, or with a fraction of zeros.
_NUMBER = re.compile(r"(\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}|\d+)(?:[.,]0+)?")


def group_for(patient: str | None, *, study: str | None = None, digests: Sequence[str] = ()) -> str | None:
    """The group of frames that arrive together: their patient, else their study, else their file."""
    if patient:
        return patient
    if study:
        return f"{_STUDY}{study}"
    if len(digests) > 1:
        return f"{_FILE}{hashlib.sha256(' '.join(digests).encode()).hexdigest()[:32]}"
    return None


def patient_id(group: str | None) -> str | None:
    """The id without its issuer, or None if the group names no patient."""
    return None if not group or group.startswith((_STUDY, _FILE)) else group.partition(_ISSUER)[0]


def unit_key(group: str) -> str:
    """What all spellings of a group share: no issuer, no case, and none of a spreadsheet's number format.

    Two people may share a key. Counting them as one only makes a bound more cautious, so this is for
    splitting and counting, and never for erasing.
    """
    key = (patient_id(group) or group).strip().casefold()
    number = _NUMBER.fullmatch(key)
    return (re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else key


def groups_to_erase(patient: str, issuer: str | None, stored: Iterable[str]) -> list[str]:
    """Of the stored groups with this patient id, those that are this person.

    A labels file gives the bare id where DICOM adds the issuer. The bare id is the same person unless
    another issuer uses that id too; an empty `issuer` then names the bare one.
    """
    if issuer is None and _ISSUER in patient:
        patient, _, issuer = patient.partition(_ISSUER)
    prefix = patient + _ISSUER
    issuers = sorted({group.removeprefix(prefix) for group in stored if group.startswith(prefix)})
    if issuer is None and len(issuers) > 1:
        named = ", ".join(map(repr, issuers))
        raise ConflictError(f"this id belongs to {len(issuers)} patients: pass --issuer with one of {named}")
    if issuer is None:
        return [patient, *(prefix + one for one in issuers)]
    if not issuer:
        return [patient]
    return [prefix + issuer] if set(issuers) - {issuer} else [patient, prefix + issuer]
