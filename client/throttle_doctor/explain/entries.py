"""Finds the lines of one log entry, including its stack trace and object dump but no adjacent entries."""

import re

from throttle_doctor.explain.operations import find_operation, get_operation_direction
from throttle_doctor.explain.signatures import ERROR_CODE, ERROR_MESSAGE, THROTTLING_REASON, fold_case

TERMINAL_WIDTHS = range(40, 400)
_MAX_LOOKBACK_LINES = 12  # Counts unindented lines. Only a wrapped entry has several.

# The prefix that Compose, kubectl, a CI job or syslog adds to every line, even inside a stack trace.
LINE_PREFIX = re.compile(
    r"(?:\x1b\[[\d;]*m)*(?:[\w.-]{1,80} +\| ?(?:\x1b\[0m)?|\[pod/\S+\] |> )?"
    r"(?P<stamp>\d{4}-\d\d-\d\d[T ]\d\d:[\d:.,]+(?:Z|[+-][\d:]+)?\s(?:std(?:out|err) [FP] )?"
    r"|[A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d \S+ \S+: )?"
)
_ENTRY_HEADER = re.compile(
    r"\[?(?:\d{2,4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|1\d{9}(?:\d{3})?[\s,.\]]|[A-Z][a-z]{2} +\d+,? \d\d"
    r"|(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL|START|END|REPORT)\b|(?:time|ts|level)=)"
    r"|\[(?:debug|info|warn|warning|error)\]"
)
_TRACEBACK_HEADER = "Traceback ("
_CHAINED_EXCEPTION_HEADERS = ("During handling of the above", "The above exception was")
_CONTINUATION_LINE = re.compile(
    r"[]})│╵]|Caused by|Suppressed:|-{3}[> ]|\.{3} \d|at [\w<]|\(Service:|File \""
    r"|Stack trace:|#\d+ [/{\[]|\S+\.rb:\d+:in [`'][^']*'$"  # PHP and Ruby do not indent their frames.
)
_ERROR_FIELD = re.compile(
    r"[\"'][\w$@-]+[\"'] ?:|(?:(?:aws )?error ?|throttling ?)?"
    r"(?:message|code|type|reasons?|resource(?: ?arn)?|table(?: ?name)?|request ?id|status ?code) *:",
    re.IGNORECASE,
)
_RESOURCE_LINE = re.compile(r"[^{]{0,160}?[Rr]esource(?: ?A(?:rn|RN))?\W{1,4}arn:aws\S{0,600}$")
_EXCEPTION_NAME = re.compile(r"[\w.$]{1,200}(?:Exception|Error)\b")
_ERROR_LEVEL = re.compile(r"\b(?:err|error|warn|warning|fatal|severe|fail)\b")
_ERROR_START = re.compile(
    r"An error occurred|Traceback|Caused by|Error\b|[\w.:\\]+(?:Exception|Error)\b|[{╷]"
)
_END_OF_SENTENCE = re.compile(r"[ /][\w-]+[.;]$")
_SENTENCE_CONTINUATIONS = ("Consider", "DynamoDB is", "If ", "Please", "After", "Number", "Last", "Next")
_ERROR_KEYWORD = re.compile(r"err|exception|fail|through|rate |thrott")
_END_OF_MESSAGE = re.compile(
    r"(?:UpdateTable API|your index so please try again shortly|\.html|"
    r"[Rr]ate exceeded|configured on table or index|is too high|request id: \w{52})\.?"
)
_REMOVE_DIGITS = str.maketrans("", "", "0123456789")


def find_entry_span(
    text: str, position: int, min_position: int, max_position: int, may_be_wrapped: bool
) -> tuple[int, int]:
    """Return the start and end of the entry at `position`, clamped to `min_position` and `max_position`."""
    start = _find_scan_start(text, position, min_position)
    end = _find_line_end(text, start, max_position)
    entry = _EntryBuilder(text[start:end], may_be_wrapped)
    while end < max_position:
        line_start = end + 1
        line_end = _find_line_end(text, line_start, max_position)
        line = text[line_start:line_end]
        if not entry.try_append_line(line, next_text=text[line_end + 1 : line_end + 160]):
            if line_start > position:
                break
            start, entry = line_start, _EntryBuilder(line, may_be_wrapped)
        end = line_end
    return start, end


def _find_line_end(text: str, start: int, max_position: int) -> int:
    end = text.find("\n", start, max_position)
    return max_position if end < 0 else end


def _find_scan_start(text: str, position: int, min_position: int) -> int:
    """Return the start of a line at or before the first line of the entry that contains `position`."""
    unindented_count = 0
    while (newline := text.rfind("\n", min_position, position)) >= 0:
        has_timestamp, indent, body = _parse_line(text[newline + 1 : newline + 200])
        unindented_count += not indent
        is_first_line = _ENTRY_HEADER.match(body) or (
            not indent and (body.startswith('{"') or (has_timestamp and not _CONTINUATION_LINE.match(body)))
        )
        if is_first_line or unindented_count > _MAX_LOOKBACK_LINES:
            return newline + 1
        position = newline
    return min_position


def _parse_line(line: str) -> tuple[bool, int, str]:
    """Return whether `line` has a timestamp prefix, its indentation width, and its stripped body."""
    prefix = LINE_PREFIX.match(line)
    assert prefix  # Every part of the pattern is optional.
    unprefixed = line[prefix.end() :]
    body = unprefixed.lstrip()
    return bool(prefix["stamp"]), len(unprefixed) - len(body), body.rstrip()


def _get_line_fingerprint(line: str) -> str:
    """Return the start of `line` without digits, which tends to be equal for all entries of one log."""
    return line[:40].translate(_REMOVE_DIGITS)[:16]


def _count_unclosed_brackets(text: str) -> int:
    return text.count("{") + text.count("(") - text.count("}") - text.count(")")


class _EntryBuilder:
    """Accumulates one log entry line by line, and decides whether each next line belongs to it."""

    def __init__(self, line: str, may_be_wrapped: bool) -> None:
        self.may_be_wrapped = may_be_wrapped
        has_timestamp, self.indent, body = _parse_line(line)
        self.first_line, self.fingerprint = body, _get_line_fingerprint(line)
        self.has_log_header = has_timestamp or bool(_ENTRY_HEADER.match(body))
        self.line_count = self.max_line_length = self.last_line_length = self.unclosed_bracket_count = 0
        self.has_traceback = bool(_EXCEPTION_NAME.match(body))  # An exception line is the end of a traceback.
        self.was_wrapped = self.expects_exception = False
        self.has_code = self.has_message = self.has_reason = False
        self.unscanned_lines: list[str] = []
        self._append_line(line, self.indent, body)

    def try_append_line(self, line: str, next_text: str) -> bool:
        """Append `line` and return True if it belongs to this entry. `next_text` is the text after it."""
        if self._is_next_json_record(line):
            return False
        has_timestamp, indent, body = _parse_line(line)
        if not body:
            return True
        if not self.last_line:
            return False
        if self.may_be_wrapped and not has_timestamp and self._is_wrapped_line(line, body):
            self.was_wrapped = True
        elif not self._is_continuation(line, has_timestamp, indent, body, next_text):
            return False
        elif indent <= self.indent:
            self.expects_exception = False
        self._append_line(line, indent, body)
        return True

    def _append_line(self, line: str, indent: int, body: str) -> None:
        if body.startswith((_TRACEBACK_HEADER, *_CHAINED_EXCEPTION_HEADERS)):
            self.has_traceback = self.expects_exception = True
        self.last_line_length, self.max_line_length = len(line), max(self.max_line_length, len(line))
        self.unclosed_bracket_count += _count_unclosed_brackets(body)
        self.line_count += 1
        self.last_line, self.is_last_line_indented = body, indent > self.indent
        self.unscanned_lines.append(body)

    def _is_continuation(
        self, line: str, has_timestamp: bool, indent: int, body: str, next_text: str
    ) -> bool:
        if self._is_resource_line(body):
            return True
        if _ENTRY_HEADER.match(body):
            return self._is_reason_line(body)
        # A log filtered by grep may have a "Caused by" line without the frames above it.
        if body.startswith("Caused by") and not self.is_last_line_indented:
            has_cause = (
                self.has_log_header
                or self.was_wrapped
                or self.first_line.startswith("Caused by")
                or self.has_traceback
            )
            is_open = self.last_line[-1] not in "}╵" and _get_line_fingerprint(line) != self.fingerprint
            return has_cause and is_open and self._is_throttle()
        if indent > self.indent or self.expects_exception or _CONTINUATION_LINE.match(body):
            return True
        # Python's `logger.exception` prints a timestamped line, then the traceback.
        if body.startswith(_TRACEBACK_HEADER):
            is_same_error = "An error occurred" in self.first_line and self._is_throttle()
            return not self.has_traceback and (is_same_error or self._is_single_error_line())
        if body.startswith(_CHAINED_EXCEPTION_HEADERS) or self._is_reason_line(body):
            return True
        if has_timestamp or _get_line_fingerprint(line) == self.fingerprint:
            return False
        # Java and .NET loggers.
        if self.has_log_header and self.line_count == 1 and _EXCEPTION_NAME.match(body):
            return _parse_line(next_text)[2].startswith(("at ", "--->")) and self._is_single_error_line()
        # The SDK for Go v1 dumps the error below its message.
        if body == "{" and "RespMetadata" in next_text:
            return True
        if body.startswith(("{'Error'", "{u'")) and self.last_line[-1] != "}":  # print(error.response)
            return self._is_throttle() and self._can_accept_reason(fold_case(body))
        is_field = not self.has_log_header and bool(_ERROR_FIELD.match(body))
        return is_field or self.last_line.endswith(("{", "[", "(", ",", ":")) or self._is_message_line(body)

    def _is_next_json_record(self, line: str) -> bool:
        """Fast path for the most common log format: one JSON record on each line."""
        is_complete_record = (
            self.line_count == 1 and self.unclosed_bracket_count == 0 and self.last_line.endswith("}")
        )
        return is_complete_record and line.startswith('{"') and "reason" not in line.lower()

    def _is_single_error_line(self) -> bool:
        return (
            self.has_log_header
            and self.line_count == 1
            and bool(_ERROR_LEVEL.search(fold_case(self.last_line)))
        )

    def _is_wrapped_line(self, line: str, body: str) -> bool:
        """Return whether `line` continues the previous line, which a terminal wrapped at its width."""
        width = max(self.max_line_length, len(line))
        if width not in TERMINAL_WIDTHS or line.startswith(("  ", "\t")):
            return False
        remaining_width = width - self.last_line_length - (16 if "\t" in self.last_line else 1)
        if (
            len(body.partition(" ")[0]) <= remaining_width
            or _ENTRY_HEADER.match(body)
            or _get_line_fingerprint(line) == self.fingerprint
        ):
            return False
        if self.unclosed_bracket_count > 0 or (self.was_wrapped and self.last_line_length == width):
            return True
        if body.startswith(("(", "- ", ",", "when calling", "on request", "on table", "operation")):
            return not body.startswith("operation error")
        if " == " in body or body.startswith("import "):
            return False
        if _ERROR_START.match(body):
            # Node's object dump starts here.
            follows_frame = self.line_count > 1 and self.last_line.endswith(")")
            return self.last_line.endswith((" error", ":", " -")) or (body == "{" and follows_frame)
        if self.last_line.endswith(("}", "]", ")", '"')) and not body.startswith(("{", ":", " ")):
            return False
        message_end = _END_OF_MESSAGE.search(self.last_line)
        if message_end and (not self.was_wrapped or message_end.end() == len(self.last_line)):
            return " " not in body and len(body) < 16  # The remainder of a split word.
        if _END_OF_SENTENCE.search(self.last_line[-60:]) and not self.was_wrapped:
            return body.startswith(_SENTENCE_CONTINUATIONS)
        return self.line_count > 1 or bool(_ERROR_KEYWORD.search(fold_case(self.last_line)))

    def _is_reason_line(self, body: str) -> bool:
        """Return whether `body` is this error's throttling reason, logged on a separate line after it."""
        lowercase_text = fold_case(body)
        if (
            "reason" not in lowercase_text
            or "==" in lowercase_text
            or not THROTTLING_REASON.search(lowercase_text)
        ):
            return False
        is_complete_error = ERROR_MESSAGE.search(lowercase_text) or ERROR_CODE.search(
            THROTTLING_REASON.sub("", lowercase_text)
        )
        return not is_complete_error and self._is_throttle() and self._can_accept_reason(lowercase_text)

    def _is_resource_line(self, body: str) -> bool:
        """Return whether `body` is the resource ARN of the throttling reason on the previous line."""
        if "arn:aws" not in body or "arn:aws" in self.last_line or not _RESOURCE_LINE.match(body):
            return False
        # "exce" would start a new error.
        return bool(THROTTLING_REASON.search(fold_case(self.last_line))) and "exce" not in fold_case(body)

    def _can_accept_reason(self, lowercase_text: str) -> bool:
        """Return whether the entry has no reason, and any in `lowercase_text` fits its operation."""
        reason = THROTTLING_REASON.search(lowercase_text)
        direction = get_operation_direction(find_operation(self.last_line, fold_case(self.last_line)))
        return not self.has_reason and (not reason or direction in (None, reason[2]))

    def _is_message_line(self, body: str) -> bool:
        """Return whether `body` is the error's message, which error trackers show below the class name."""
        if not body.startswith(("The level of", "Throughput exceeds", "Rate ", "The rate of")):
            return False
        return self._is_throttle() and not self.has_message

    def _is_throttle(self) -> bool:
        lowercase_text = fold_case("".join(self.unscanned_lines))
        self.unscanned_lines = []  # Scan each line once.
        self.has_code |= bool(ERROR_CODE.search(lowercase_text))
        self.has_message |= bool(ERROR_MESSAGE.search(lowercase_text))
        self.has_reason |= bool(THROTTLING_REASON.search(lowercase_text))
        return self.has_code or self.has_message
