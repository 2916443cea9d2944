"""Implements `api.explain`: analyzes logs, and optionally diagnoses the tables that they name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from io import StringIO
from pathlib import Path
from typing import IO, TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from throttle_doctor.api.arguments import build_argument_error
from throttle_doctor.api.files import FilePath, translate_read_errors
from throttle_doctor.api.progress import ProgressReporter, ignore_progress
from throttle_doctor.errors import BadArgumentError, BadInput, DoctorError
from throttle_doctor.explain.aggregation import ErrorCounts, count_errors
from throttle_doctor.explain.explanation import Explanation, LoggingAdvice, StepDiagnosis
from throttle_doctor.explain.guidance import build_guidance, find_sdks_omitting_reason
from throttle_doctor.explain.next_steps import DEFAULT_PERIOD, NextAction, NextStep, build_next_steps
from throttle_doctor.findings.diagnosis import Diagnosis
from throttle_doctor.output.commands import format_next_step_command
from throttle_doctor.remediation.prices import LIST_PRICES, Prices

if TYPE_CHECKING:
    import boto3

    from throttle_doctor.api.collected import Collected

# An invalid byte in a log must not hide the errors around it.
LOG_ENCODING, LOG_ERROR_HANDLER = "utf-8-sig", "replace"
_CHUNK_CHARS = 1 << 20

# Detect a path by its syntax: checking the disk would tell an MCP client which files exist outside its
# allowed directories.
_FILE_PATH = re.compile(
    r"([A-Za-z]:)?[\w.~-]*[\\/][\w.\\/-]+|([A-Za-z]:)?[^\n:]+\.(log|txt|jsonl?|csv|gz|out)"
)


def explain(
    text: str | None = None,
    *,
    files: FilePath | Iterable[FilePath] = (),
    zone: tzinfo = UTC,
    diagnose: bool = False,
    prices: Prices = LIST_PRICES,
    session: "boto3.Session | None" = None,
    region: str | None = None,
) -> Explanation:
    """Classify the DynamoDB throttling errors in `text` and `files`, offline.

    Each input is a stack trace or a log from any SDK, or an export from CloudWatch Logs. `zone` applies to
    timestamps without a time zone, and `region` to errors that name no Region.

    With `diagnose`, this also reads AWS, to diagnose the tables and the period that the errors refer to.
    """
    if not isinstance(zone, tzinfo):
        raise build_argument_error("zone", "must be a tzinfo such as ZoneInfo('Europe/Paris')", zone)
    analysis = analyze_logs(
        _open_logs(text, files), zone, region or (session.region_name if session else None)
    )
    if not diagnose:
        return analysis.build_explanation()
    evidence = [collect_step_evidence(step, lambda: session) for step in analysis.diagnose_steps]
    return analysis.build_explanation([collected.diagnose(prices) for collected in evidence])


class LogAnalysis(Struct, frozen=True):
    """The error counts for a set of logs, and the follow-up steps derived from them."""

    counts: ErrorCounts
    steps: Sequence[NextStep]
    now: datetime

    @property
    def diagnose_steps(self) -> list[NextStep]:
        return [step for step in self.steps if step.action is NextAction.DIAGNOSE]

    def build_explanation(
        self, diagnoses: Sequence[Diagnosis] = (), profile: str | None = None
    ) -> Explanation:
        """Build the API result.

        `diagnoses` is empty, or has one entry for each of `diagnose_steps`. `profile` is added to the
        commands.
        """
        sdks = find_sdks_omitting_reason(self.counts.throttles)
        return Explanation(
            **asdict(self.counts),
            guidance=tuple(build_guidance(self.counts.groups)),
            log_the_reason=tuple(
                LoggingAdvice(sdk.id, sdk.instructions, "\n".join(sdk.code)) for sdk in sdks
            ),
            next=tuple(format_next_step_command(step, self.now, profile) for step in self.steps),
            diagnoses=tuple(
                StepDiagnosis(**asdict(diagnosis), command=format_next_step_command(step, self.now, profile))
                for step, diagnosis in zip(self.diagnose_steps, diagnoses, strict=False)
            ),
        )


def analyze_logs(logs: Iterable[Iterable[str]], zone: tzinfo, region: str | None) -> LogAnalysis:
    counts = count_errors(*logs, zone=zone)
    now = datetime.now(UTC)
    return LogAnalysis(counts, build_next_steps(counts.groups, now, region), now)


def collect_step_evidence(
    step: NextStep,
    get_session: "Callable[[], boto3.Session | None]",
    progress: ProgressReporter = ignore_progress,
) -> "Collected":
    """Collect the evidence for `step`.

    A failure, such as missing credentials, is returned in `failures` so that later steps still run.
    """
    # Imported here so that `explain` starts faster when it does not diagnose.
    from throttle_doctor.api._diagnose import collect_evidence
    from throttle_doctor.api.collected import Collected

    try:
        return collect_evidence(
            step.resource_names,
            since=step.period.end - step.period.start if step.period else DEFAULT_PERIOD,
            at=step.period.end if step.period else None,
            session=get_session(),
            region=step.region,
            progress=progress,
        )
    except DoctorError as error:
        return Collected(failures=(error,))


def read_chunks(stream: IO[str], name: str) -> Iterator[str]:
    chunk = stream.read(_CHUNK_CHARS)
    # Decoded as UTF-8, binary data would appear to have no errors. Leading NULs are left by copytruncate.
    if "\0" in chunk[:1024].lstrip("\0"):
        raise BadInput(
            f"Cannot read {name}: it is compressed, binary or UTF-16, not UTF-8 text. "
            "Convert it with zcat or iconv -f UTF-16 -t UTF-8."
        )
    while chunk:
        yield chunk
        chunk = stream.read(_CHUNK_CHARS)


def _open_logs(text: str | None, files: FilePath | Iterable[FilePath]) -> list[Iterable[str]]:
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    logs: list[Iterable[str]] = [_read_file_chunks(path) for path in dict.fromkeys(paths)]
    if text is None:
        if not logs:
            raise BadArgumentError("There is nothing to explain. Pass {text} or {files}.")
        return logs
    # A path contains no errors, so reporting none would be misleading.
    if not isinstance(text, str) or _FILE_PATH.fullmatch(text):
        raise BadArgumentError("{text} is the error itself, as a string. Paths go in {files}.")
    return [*logs, _read_text_chunks(text)]


def _read_file_chunks(path: Path) -> Iterator[str]:
    with translate_read_errors(path), path.open(encoding=LOG_ENCODING, errors=LOG_ERROR_HANDLER) as stream:
        yield from read_chunks(stream, str(path))


def _read_text_chunks(text: str) -> Iterator[str]:
    """Return the chunks of `text`, with newlines translated as if it were read from a file."""
    return read_chunks(StringIO(text.removeprefix("\N{BYTE ORDER MARK}"), newline=None), "the text")
