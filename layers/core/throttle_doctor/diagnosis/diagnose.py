"""Diagnoses a table: detects its symptoms, identifies their causes and origins, and builds the remedies."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace

from throttle_doctor.diagnosis import summary
from throttle_doctor.diagnosis.causes.catalog import identify_cause
from throttle_doctor.diagnosis.causes.cause import Cause, CauseMatch
from throttle_doctor.diagnosis.confidence import evaluate_confidence, is_diagnosis_early
from throttle_doctor.diagnosis.factors import detect_factors
from throttle_doctor.diagnosis.failure import build_failure_finding, record_failure
from throttle_doctor.diagnosis.origin.analysis import analyze_origin
from throttle_doctor.diagnosis.origin.load import classify_load_change
from throttle_doctor.diagnosis.remedies import DiagnosedSymptom, build_remedies
from throttle_doctor.diagnosis.severity import compute_severity, compute_trend, estimate_current_impact
from throttle_doctor.model.evidence import Evidence
from throttle_doctor.model.finding import DemandRange, Finding, OtherLimit
from throttle_doctor.model.level import Level, get_max_level
from throttle_doctor.model.limits import Limit
from throttle_doctor.model.origin import LoadKind
from throttle_doctor.model.remedy import AwsCall
from throttle_doctor.model.table import CapacityScope
from throttle_doctor.model.time_series import to_datetime
from throttle_doctor.remediation.prices import LIST_PRICES, Prices
from throttle_doctor.symptoms.detection import detect_symptoms
from throttle_doctor.symptoms.episodes import EPISODE_GAP_MINUTES
from throttle_doctor.symptoms.symptom import Symptom
from throttle_doctor.symptoms.throttle_ratio import compute_throttle_ratio

# A secondary limit with a smaller share of a scope's throttle events is noise.
MIN_SECONDARY_LIMIT_SHARE = 0.02

logger = logging.getLogger(__name__)


def diagnose_table(evidence: Evidence, prices: Prices = LIST_PRICES) -> tuple[Finding, ...]:
    """Return one finding for each scope with throttling or a rejected update, most severe first.

    An exception in one scope is reported in that scope's finding, and does not affect the others.
    """
    drafts = []
    errors: dict[CapacityScope, Exception] = {}
    for scope, symptoms in detect_symptoms(evidence, on_error=errors.__setitem__).items():
        try:
            primary_symptom, *other_symptoms = _sort_primary_first(symptoms)
            drafts.append(_build_draft_finding(primary_symptom, other_symptoms, prices))
        except Exception as error:
            errors[scope] = error
    failure_findings = [build_failure_finding(evidence, scope, error) for scope, error in errors.items()]
    drafts.sort(key=lambda draft: get_severity_sort_key(draft[0]))
    findings = [*_attach_remedies(evidence, drafts, prices), *failure_findings]
    return tuple(sorted(findings, key=get_severity_sort_key))


def _attach_remedies(
    evidence: Evidence, drafts: Sequence[tuple[Finding, DiagnosedSymptom]], prices: Prices
) -> list[Finding]:
    """Return the findings of `drafts` with their remedies. If joint planning fails, plan each one alone."""
    try:
        remedies = build_remedies(evidence, [diagnosed_symptom for _, diagnosed_symptom in drafts], prices)
    except Exception as error:
        if len(drafts) == 1:
            return [record_failure(drafts[0][0], error)]
        logger.exception("Joint planning of remedies failed", extra={"table": evidence.table.name})
        return [finding for draft in drafts for finding in _attach_remedies(evidence, [draft], prices)]
    return [
        replace(finding, remedies=finding_remedies)
        for (finding, _), finding_remedies in zip(drafts, remedies, strict=True)
    ]


def get_severity_sort_key(finding: Finding) -> tuple[int, bool, bool, int]:
    # A lowered limit comes first, because older throttling elsewhere has had longer to accumulate events.
    is_lowered = finding.origin.kind is LoadKind.SETTINGS
    return -finding.severity.rank, not finding.ongoing, not is_lowered, -finding.throttle_events


def _sort_primary_first(symptoms: Sequence[Symptom]) -> list[Symptom]:
    """Return `symptoms` with the primary one first.

    That is the one with the most events, unless another limit is exceeded and is either new, or has outlasted
    it.
    """
    largest_symptom, *other_symptoms = symptoms
    if new_symptom := next((other for other in other_symptoms if _supersedes(other, largest_symptom)), None):
        return sorted(symptoms, key=lambda symptom: symptom is not new_symptom)
    ongoing_symptom = next(
        (
            other_symptom
            for other_symptom in other_symptoms
            if other_symptom.events and other_symptom.is_ongoing and not other_symptom.is_background
        ),
        None,
    )
    if not ongoing_symptom or largest_symptom.is_ongoing:
        return list(symptoms)
    _, cause_match = identify_cause(largest_symptom)
    is_largest_over = (
        cause_match.applied_fix
        or ongoing_symptom.last_minute - largest_symptom.last_minute >= EPISODE_GAP_MINUTES
    )
    if not is_largest_over:
        return list(symptoms)
    return sorted(symptoms, key=lambda symptom: symptom is not ongoing_symptom)


def _supersedes(symptom: Symptom, older_symptom: Symptom) -> bool:
    """Return whether `symptom` began well after `older_symptom`, and now matters at least as much."""
    if not symptom.events or symptom.is_background or (older_symptom.is_ongoing and not symptom.is_ongoing):
        return False
    if symptom.first_minute - older_symptom.first_minute < EPISODE_GAP_MINUTES:
        return False
    severity = compute_severity(symptom)
    return severity is not Level.LOW and severity.reaches(compute_severity(older_symptom))


def _build_draft_finding(
    symptom: Symptom, other_symptoms: Sequence[Symptom], prices: Prices
) -> tuple[Finding, DiagnosedSymptom]:
    """Return the finding without remedies, and the input for `build_remedies`.

    Remedies are built afterwards, because they depend on the table's other findings.
    """
    evidence, table = symptom.evidence, symptom.table
    cause, cause_match = identify_cause(symptom)
    load = classify_load_change(symptom)
    origin = analyze_origin(symptom, load)
    confidence = evaluate_confidence(symptom, cause, cause_match)
    throttle_ratio = compute_throttle_ratio(symptom, symptom.events)
    trend = compute_trend(symptom)
    throttled_symptoms = [
        symptom,
        *(other_symptom for other_symptom in other_symptoms if other_symptom.events),
    ]
    foreground_symptoms = [
        candidate for candidate in throttled_symptoms if candidate is symptom or not candidate.is_background
    ]
    severity = get_max_level(map(compute_severity, throttled_symptoms))
    if cause_match.applied_fix and not symptom.events:
        severity = Level.LOW
    event_count = sum(candidate.period_event_count for candidate in throttled_symptoms)
    secondary_matches = _match_secondary_symptoms(other_symptoms, cause, event_count)
    # Mild throttling must not lower the severity of a rejected increase, which merits a notification by
    # itself.
    rejected_increases = (
        other_symptom
        for other_symptom, _, _ in secondary_matches
        if other_symptom.rejections and other_symptom.limit is Limit.PROVISIONED
    )
    severity = get_max_level([severity, *map(compute_severity, rejected_increases)])
    notes = [
        *summary.describe_idle_cost(symptom, prices),
        *summary.describe_hidden_limit(symptom, other_symptoms),
        *(
            summary.describe_secondary_limit(other_symptom, other_match, other_cause.fix, event_count)
            for other_symptom, other_cause, other_match in secondary_matches
        ),
    ]
    caller_impact = estimate_current_impact(
        candidate for candidate in foreground_symptoms if candidate.is_ongoing is symptom.is_ongoing
    )
    alert_summary = summary.build_alert_summary(
        symptom, cause_match, load, origin, caller_impact, throttle_ratio, trend, notes
    )

    ineffective_remedies = (*summary.iter_ineffective_remedies(symptom, cause_match), *cause.will_not_help)
    has_masked_keys = any(key.value is None for key in cause_match.keys)
    finding = Finding(
        account=table.ref.account,
        region=table.ref.region,
        partition=table.partition,
        table=table.name,
        index=symptom.scope.index,
        direction=symptom.scope.direction,
        limit=symptom.limit,
        cause=cause.id,
        origin=origin,
        owner=evidence.owner,
        owner_gaps=evidence.ownership.gaps if evidence.ownership else (),
        back_pressure=symptom.has_back_pressure,
        confidence=confidence.level,
        severity=severity,
        caller_impact=caller_impact,
        headline=summary.format_headline(symptom, cause_match, origin),
        summary=tuple(summary.iter_summary_sentences(symptom, alert_summary, origin)),
        brief=alert_summary,
        why=(
            *summary.describe_event_count(symptom),
            *cause_match.reasons,
            *summary.describe_origin_context(symptom, origin),
            *summary.describe_other_episodes(symptom),
            *notes,
        ),
        factors=detect_factors(symptom),
        will_not_help=() if cause_match.applied_fix else ineffective_remedies,
        gaps=tuple(map(str, evidence.gaps)),
        to_be_surer=confidence.caveat,
        first_seen=to_datetime(min(candidate.first_minute for candidate in foreground_symptoms)),
        last_seen=to_datetime(
            max(max(candidate.all_events, default=candidate.last_minute) for candidate in foreground_symptoms)
        ),
        ongoing=any(candidate.is_ongoing for candidate in foreground_symptoms),
        early=is_diagnosis_early(symptom),
        throttle_events=round(event_count),
        refused_share=None if throttle_ratio is None else round(throttle_ratio, 4),
        trend=trend,
        capacity=cause_match.capacity,
        demand=_build_peak_demand_range(symptom),
        recurs=str(symptom.recurrence) if symptom.events and symptom.recurrence else None,
        other_limits=tuple(
            OtherLimit(
                other_symptom.limit,
                other_cause.id,
                round(other_symptom.period_event_count / (event_count or 1), 3),
            )
            for other_symptom, other_cause, _ in secondary_matches
        ),
        keys=tuple(cause_match.keys),
        reveal_keys=_build_reveal_keys_call(symptom) if has_masked_keys else None,
        next_decrease_at=cause_match.next_decrease_at,
    )
    return finding, DiagnosedSymptom(symptom, cause_match, origin, is_low_severity=severity is Level.LOW)


def _match_secondary_symptoms(
    symptoms: Sequence[Symptom], primary_cause: Cause, event_count: float
) -> list[tuple[Symptom, Cause, CauseMatch]]:
    """Return `symptoms` with their causes, omitting noise and rejections that repeat `primary_cause`."""
    matches = []
    for symptom in symptoms:
        is_minor = symptom.events and symptom.period_event_count < MIN_SECONDARY_LIMIT_SHARE * event_count
        # A lower limit hides a hot partition, which throttles again once that limit is raised.
        if is_minor and (symptom.limit is not Limit.KEY_RANGE or compute_severity(symptom) is Level.LOW):
            continue
        cause, cause_match = identify_cause(symptom)
        if symptom.events or cause is not primary_cause:
            matches.append((symptom, cause, cause_match))
    return matches


def _build_peak_demand_range(symptom: Symptom) -> DemandRange | None:
    if not symptom.events:
        return None
    demand = symptom.demand
    return DemandRange(
        round(demand.low_peak, 1), round(demand.high_peak, 1), likely=round(demand.likely_peak, 1)
    )


def _build_reveal_keys_call(symptom: Symptom) -> AwsCall | None:
    report = symptom.evidence.find_key_report(symptom.scope.index)
    if not report:
        return None
    params = {
        "RuleName": report.rule if report.throttled else report.accessed_rule,
        "StartTime": f"{to_datetime(min(symptom.events)):%Y-%m-%dT%H:%M:%SZ}",
        "EndTime": f"{to_datetime(symptom.last_minute + 1):%Y-%m-%dT%H:%M:%SZ}",
        "Period": 3600,
    }
    return AwsCall("cloudwatch", "GetInsightRuleReport", params, symptom.table.ref.region)
