"""The Python API. Each function returns what the command of the same name prints with --json.

The functions are read-only and print nothing. Errors that the caller can fix are raised as DoctorError.
"""

import importlib
from typing import TYPE_CHECKING, Any

from throttle_doctor.errors import BadInput, DoctorError, SourceFailed, TableNotFound

if TYPE_CHECKING:
    from throttle_doctor.api import findings
    from throttle_doctor.api._audit import audit
    from throttle_doctor.api._diagnose import collect_evidence, diagnose, load_evidence
    from throttle_doctor.api._explain import explain
    from throttle_doctor.api._plan import plan
    from throttle_doctor.api._spokes import spokes
    from throttle_doctor.api.collected import Collected
    from throttle_doctor.explain.explanation import Explanation
    from throttle_doctor.findings.diagnosis import Diagnosis
    from throttle_doctor.findings.incident_detail import WholeIncident
    from throttle_doctor.findings.listing import Listing
    from throttle_doctor.findings.mute_list import MuteList
    from throttle_doctor.findings.ranking import Ranking
    from throttle_doctor.findings.spoke_list import SpokeList
    from throttle_doctor.model.finding import Finding
    from throttle_doctor.model.level import Level
    from throttle_doctor.model.remedy import Remedy
    from throttle_doctor.notifications.render.commands import command
    from throttle_doctor.plan.launch import Launch
    from throttle_doctor.plan.request import OneStatement
    from throttle_doctor.plan.scan import Scan
    from throttle_doctor.remediation.prices import Prices
    from throttle_doctor.risks.report import Report, Risk

__all__ = [
    "BadInput",
    "Collected",
    "Diagnosis",
    "DoctorError",
    "Explanation",
    "Finding",
    "Launch",
    "Level",
    "Listing",
    "MuteList",
    "OneStatement",
    "Prices",
    "Ranking",
    "Remedy",
    "Report",
    "Risk",
    "Scan",
    "SourceFailed",
    "SpokeList",
    "TableNotFound",
    "WholeIncident",
    "audit",
    "collect_evidence",
    "command",
    "diagnose",
    "explain",
    "findings",
    "load_evidence",
    "plan",
    "spokes",
]

# Names are imported on first use, so that offline functions never import boto3. No submodule may have the
# name of an exported function, which it would shadow.
_MODULE_BY_NAME = {
    "Collected": "api.collected",
    "Diagnosis": "findings.diagnosis",
    "Explanation": "explain.explanation",
    "Finding": "model.finding",
    "Launch": "plan.launch",
    "Level": "model.level",
    "Listing": "findings.listing",
    "MuteList": "findings.mute_list",
    "OneStatement": "plan.request",
    "Prices": "remediation.prices",
    "Ranking": "findings.ranking",
    "Remedy": "model.remedy",
    "Report": "risks.report",
    "Risk": "risks.report",
    "Scan": "plan.scan",
    "SpokeList": "findings.spoke_list",
    "WholeIncident": "findings.incident_detail",
    "audit": "api._audit",
    "collect_evidence": "api._diagnose",
    "command": "notifications.render.commands",
    "diagnose": "api._diagnose",
    "explain": "api._explain",
    "load_evidence": "api._diagnose",
    "plan": "api._plan",
    "spokes": "api._spokes",
}

if not TYPE_CHECKING:  # Otherwise a type checker would accept any attribute name.

    def __getattr__(name: str) -> Any:
        if name == "findings":  # A submodule with several functions.
            return importlib.import_module("throttle_doctor.api.findings")
        if name in _MODULE_BY_NAME:
            return getattr(importlib.import_module(f"throttle_doctor.{_MODULE_BY_NAME[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
