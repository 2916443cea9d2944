"""Finds the innermost stack frame that is the application's, not an SDK's, a library's or a runtime's."""

import re
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from throttle_doctor.explain.customer_data import CustomerDataFilter
from throttle_doctor.explain.signatures import find_anchors


class StackFrame(Struct, frozen=True):
    file: str | None
    line: int | None
    function: str | None


_FILE_PATH = r"(?:[A-Za-z]:)?[\w./@~$+\[\]-]{1,300}"
_LINE_NUMBER = r"(?P<line>\d{1,9})"

_PYTHON_FRAME = re.compile(
    rf'File "(?P<file>[\w./:@~$+ -]{{1,300}})", line {_LINE_NUMBER}, in (?P<function>[\w<>]{{1,200}})'
)
_JVM_FRAME = re.compile(
    r"at (?:[\w.@-]{1,80}/{1,2})?(?P<function>[\w$]{1,80}\.[\w.$<>-]{1,300})"
    rf"\((?:(?P<file>[\w$-]{{1,200}}\.(?:java|kt|scala|groovy|clj))(?::{_LINE_NUMBER})?|Unknown Source)\)"
)
_JAVASCRIPT_FRAME = re.compile(
    r"at (?:async )?(?:(?:new )?(?P<function>[\w.$<>#]{1,200})(?: \[as \w+\])? \()?(?:file://)?"
    rf"(?P<file>{_FILE_PATH}\.[cm]?[jt]sx?):{_LINE_NUMBER}"
)
_DOTNET_FRAME = re.compile(
    r"at (?P<function>[A-Z]\w{0,80}\.[\w.`<>+|$]{1,300})(?:\[[\w,]+\])?"
    r"\((?!Unknown Source|Native)[^():]{0,600}\)"
    rf"(?: in (?P<file>{_FILE_PATH}):line {_LINE_NUMBER})?"
)
_RUBY_FRAME = re.compile(
    rf"""(?<![^\s"'])(?P<file>{_FILE_PATH}\.rb):{_LINE_NUMBER}"""
    r""":in [`'](?P<function>[\w #.:<>?!()]{1,200})'"""
)
_PHP_FRAME = re.compile(rf"#\d+ (?P<file>{_FILE_PATH}\.php)\({_LINE_NUMBER}\)")
_GO_FRAME = re.compile(
    rf"""(?<![^\s"'])(?P<function>[\w./*()-]{{1,300}}) (?P<file>{_FILE_PATH}\.go):{_LINE_NUMBER}"""
)
_RUST_FRAME = re.compile(
    rf"\d: (?P<function>[\w:<>{{}}]{{1,300}}) at (?P<file>{_FILE_PATH}\.rs):{_LINE_NUMBER}"
)

_LIBRARY_FILE = re.compile(
    r"(?:^|/)(?:site-packages|dist-packages|node_modules|vendor|gems|pkg/mod|\.cargo|rustc|lib/(?:python|ruby)"
    r"[\d.]*|var/(?:runtime|lang)|go/src/(?:runtime|net)"
    # A Lambda deployment package has its libraries in the same directory as the function's code.
    r"|(?:aio)?boto(?:3|core)|pynamodb|aiodynamo|amazondax|awswrangler|aws_lambda_powertools|aws_xray_sdk"
    r"|wrapt|tenacity|backoff|ddtrace|datadog_lambda|opentelemetry|sentry_sdk|newrelic)/"
)
_LIBRARY_FUNCTION = re.compile(
    r"(?:javax?|jakarta|jdk|sun|com\.sun|kotlinx?|scala|groovy|clojure|software\.amazon|com\.amazon(?:aws)?"
    r"|aws\.(?:sdk|smithy)|lambdainternal|org\.(?:apache|springframework|socialsignin|scanamo|eclipse|jboss)"
    r"|io\.(?:netty|awspring|quarkus|micronaut|micrometer|opentelemetry|reactivex|vertx|delta)"
    r"|io\.github\.resilience4j"
    r"|reactor|akka|cats|zio|datadog|dev\.failsafe|com\.(?:google|newrelic)"
    r"|Amazon|AWS|System|Microsoft|Polly|OpenTelemetry|Datadog)\."
    r"|.*(?:\$\$\w*CGLIB|\$Proxy\d|_ClientProxy)"
)
# A bundler inlines the SDK for JavaScript in the application's file, so only function names identify it.
_BUNDLED_SDK_FUNCTION = re.compile(
    r"_?(?:throwDefaultError|de_\w+|deserializeAws\w+|\w*(?:Protocol|ProtocolLib|RetryStrategy)\d*\.\w+"
    r"|Request\d*\.\w+)\d*$"
)
_TRACEBACK_HEADER = re.compile(r"Traceback \(most recent")
_CAUSE_HEADER = re.compile(r"Caused by: ")


def find_application_frame(
    text: str, lowercase_text: str, data_filter: CustomerDataFilter
) -> StackFrame | None:
    has_objects = "{" in text  # An item attribute may contain a stack trace.
    for marker, find_frames in _FRAME_FINDERS:
        if marker not in text:
            continue
        for match in find_frames(text, lowercase_text):
            frame = _parse_frame(match)
            if _is_library_frame(frame):
                continue
            if not (has_objects and data_filter.contains_position(match.start())):
                return frame
    return None


def _parse_frame(match: re.Match[str]) -> StackFrame:
    groups = match.groupdict()
    return StackFrame(groups["file"], int(groups["line"]) if groups["line"] else None, groups.get("function"))


def _is_library_frame(frame: StackFrame) -> bool:
    return bool(_LIBRARY_FILE.search(frame.file or "") or _LIBRARY_FUNCTION.match(frame.function or ""))


def _find_python_frames(text: str, lowercase_text: str) -> Iterator[re.Match[str]]:
    """Yield frames innermost first. Python prints the reverse, with a traceback for each chained error."""
    tracebacks = _find_section_spans(_TRACEBACK_HEADER, text)
    throttle_tracebacks = [
        (start, end) for start, end in tracebacks[1:] if find_anchors(lowercase_text[start:end])
    ]
    for start, end in throttle_tracebacks or tracebacks:
        yield from reversed(list(_PYTHON_FRAME.finditer(text, start, end)))


def _find_jvm_frames(text: str, lowercase_text: str) -> Iterator[re.Match[str]]:
    """Yield the frames of the root cause, which is printed last, then those of each wrapping exception.

    If the root cause has only SDK frames, the caller is in a wrapping exception.
    """
    for start, end in reversed(_find_section_spans(_CAUSE_HEADER, text)):
        yield from _JVM_FRAME.finditer(text, start, end)


def _find_javascript_frames(text: str, lowercase_text: str) -> Iterable[re.Match[str]]:
    frames = list(_JAVASCRIPT_FRAME.finditer(text))
    sdk_frames = [match for match in frames if _BUNDLED_SDK_FUNCTION.match(match["function"] or "")]
    bundle_files = {match["file"] for match in sdk_frames}
    return [
        match
        for match in frames
        if match["file"] not in bundle_files
        or (match["function"] and not _BUNDLED_SDK_FUNCTION.match(match["function"]))
    ]


def _find_section_spans(header: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    starts = [0, *(match.start() for match in header.finditer(text))]
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


_FRAME_FINDERS: tuple[tuple[str, Callable[[str, str], Iterable[re.Match[str]]]], ...] = (
    ('File "', _find_python_frames),
    ("at ", _find_jvm_frames),
    ("at ", _find_javascript_frames),
    ("at ", lambda text, _: _DOTNET_FRAME.finditer(text)),
    (".rb:", lambda text, _: _RUBY_FRAME.finditer(text)),
    (".php(", lambda text, _: _PHP_FRAME.finditer(text)),
    (".go:", lambda text, _: _GO_FRAME.finditer(text)),
    (".rs:", lambda text, _: _RUST_FRAME.finditer(text)),
)
