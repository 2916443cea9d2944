"""Builds the full description of a finding: its evidence, its remedies and console links."""

import json
from urllib.parse import quote

from throttle_doctor.formatting import capitalize_first, format_name, format_percent
from throttle_doctor.model.finding import Finding, KeyShare
from throttle_doctor.model.owner import Owner
from throttle_doctor.notifications.render.parts import (
    Link,
    Part,
    Section,
    drop_empty_sections,
    to_bullets,
    to_paragraphs,
)
from throttle_doctor.notifications.render.remedy import build_command_parts, build_remedy_sections

_CONSOLE_HOSTS = {
    "aws": "{region}.console.aws.amazon.com",
    "aws-cn": "{region}.console.amazonaws.cn",
    "aws-us-gov": "{region}.console.amazonaws-us-gov.com",
    "aws-eusc": "{region}.console.amazonaws-eusc.eu",
}


def build_console_links(finding: Finding) -> list[Link]:
    """Return a link to the table's monitoring tab, unless the partition has no public console."""
    if finding.partition not in _CONSOLE_HOSTS:
        return []
    host = _CONSOLE_HOSTS[finding.partition].format(region=finding.region)
    query = f"region={finding.region}#table?name={quote(finding.table)}&tab=monitoring"
    return [Link("Graphs", f"https://{host}/dynamodbv2/home?{query}")]


def build_finding_sections(finding: Finding) -> list[Section]:
    return [*build_diagnosis_sections(finding), *build_advice_sections(finding)]


def build_diagnosis_sections(finding: Finding) -> list[Section]:
    location = format_owner_and_confidence(finding.account, finding.region, finding.owner, finding)
    confidence_note = f" To be surer: {finding.to_be_surer}" if finding.to_be_surer else ""
    return drop_empty_sections(
        [
            Section("", to_paragraphs([*finding.summary, location + confidence_note])),
            Section("Why", [*to_bullets(finding.why), *build_key_parts(finding)]),
        ]
    )


def build_advice_sections(finding: Finding) -> list[Section]:
    best_remedy = finding.remedies[0]
    # Omit a factor that already appears as a caution of the best remedy.
    factors = [factor.text for factor in finding.factors if factor.text not in best_remedy.cautions]
    return drop_empty_sections(
        [
            *build_remedy_sections("Do this", finding.remedies),
            Section("Will not help", to_bullets(finding.will_not_help)),
            Section("Worth knowing", to_bullets(factors)),
            Section("Could not check", to_bullets([*finding.gaps, *finding.owner_gaps])),
            Section("", build_console_links(finding)),
        ]
    )


def build_key_parts(finding: Finding) -> list[Part]:
    reveal_calls = [finding.reveal_keys] if finding.reveal_keys else []
    return [
        *to_bullets(map(_format_key_share, finding.keys)),
        *build_command_parts(reveal_calls, "Key values are masked. To see them:"),
    ]


def _format_key_share(key: KeyShare) -> str:
    value = "" if key.value is None else f" is {json.dumps(key.value)}"
    return f"{capitalize_first(key.label)}{value}: {format_percent(key.share)} of the throttles."


def format_owner_and_confidence(
    account: str, region: str, owner: Owner, finding: Finding | None = None
) -> str:
    """Return the table's team, account, Region and stack, and the confidence of `finding` if given."""
    team = [f"team {format_name(owner.team)}"] if owner.team else []
    stack = [f"stack {owner.stack}"] if owner.stack else []
    location = capitalize_first(", ".join([*team, f"account {account}", region, *stack]))
    return f"{location}. Confidence: {finding.confidence}." if finding else f"{location}."
