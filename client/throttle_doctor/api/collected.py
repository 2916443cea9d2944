"""The evidence for a diagnosis, collected from AWS or loaded from a file."""

from pathlib import Path

from msgspec import Struct

from throttle_doctor.api.files import FilePath, write_bytes
from throttle_doctor.diagnosis.diagnose import diagnose_table, get_severity_sort_key
from throttle_doctor.errors import BadInput, DoctorError
from throttle_doctor.findings.diagnosis import Diagnosis
from throttle_doctor.model import serialization
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import Finding
from throttle_doctor.remediation.prices import LIST_PRICES, Prices
from throttle_doctor.report import coverage


class Collected(Struct, frozen=True):
    evidence: tuple[Evidence, ...] = ()  # One for each table.
    gaps: tuple[str, ...] = ()
    failures: tuple[DoctorError, ...] = ()  # Recorded, not raised, so that other tables are still diagnosed.
    caveat: str | None = None

    @property
    def failed(self) -> bool:
        """Whether no table could be read. Callers must not report this as healthy."""
        return bool(self.failures) and not self.evidence

    def diagnose(self, prices: Prices = LIST_PRICES) -> Diagnosis:
        """Diagnose the evidence. This is deterministic and makes no AWS calls."""
        unsorted_findings = [
            finding for evidence in self.evidence for finding in diagnose_table(evidence, prices)
        ]
        findings = tuple(sorted(unsorted_findings, key=get_severity_sort_key))
        caveats = [
            f"{evidence.table.name}: {caveat}"
            for evidence in self._list_evidence_without_findings(findings)
            for caveat in coverage.list_caveats(evidence)
        ]
        errors = dict.fromkeys(map(str, self.failures))
        return Diagnosis(findings, (*self.gaps, *caveats), tuple(errors))

    def describe_tables_without_findings(self, diagnosis: Diagnosis) -> list[str]:
        """Return one sentence for each table without a finding, or one for a Region without throttling."""
        if not self.evidence and not self.failed:
            return [coverage.NO_THROTTLED_TABLES_TEXT]
        return [
            coverage.format_no_throttles(evidence)
            for evidence in self._list_evidence_without_findings(diagnosis.findings)
        ]

    def save(self, file: FilePath) -> None:
        """Write the evidence to `file`, for `load_evidence` or `throttle-doctor diagnose --from`."""
        if not self.evidence:
            raise BadInput(f"There is no evidence to save, so {file} was not written.")
        write_bytes(Path(file), serialization.encode_evidence(self.evidence))

    def _list_evidence_without_findings(self, findings: tuple[Finding, ...]) -> list[Evidence]:
        tables_with_findings = {finding.ref for finding in findings}
        return [evidence for evidence in self.evidence if evidence.table.ref not in tables_with_findings]
