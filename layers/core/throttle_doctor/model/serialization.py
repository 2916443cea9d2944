"""Encodes and decodes evidence files, so that a diagnosis can be replayed offline."""

from collections.abc import Iterable

import msgspec

from throttle_doctor.errors import BadInput
from throttle_doctor.model.evidence import Evidence

FORMAT_VERSION = 1


class _EvidenceHeader(msgspec.Struct):
    format_version: int


class _EvidenceFile(_EvidenceHeader):
    evidence: tuple[Evidence, ...]


def encode_evidence(evidence: Iterable[Evidence]) -> bytes:
    return msgspec.json.encode(_EvidenceFile(FORMAT_VERSION, tuple(evidence)))


def decode_evidence(encoded: bytes | str) -> tuple[Evidence, ...]:
    """Decode an evidence file. Raise BadInput if it is malformed or newer than FORMAT_VERSION."""
    try:
        version = msgspec.json.decode(encoded, type=_EvidenceHeader).format_version
        if version > FORMAT_VERSION:
            raise BadInput(f"This evidence is in format {version}; upgrade throttle-doctor to read it.")
        return msgspec.json.decode(encoded, type=_EvidenceFile).evidence
    except msgspec.DecodeError as error:
        raise BadInput(f"This is not evidence saved by throttle-doctor: {error}.") from error
