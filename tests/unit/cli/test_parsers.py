from datetime import UTC, datetime, timedelta

import pytest

from throttle_doctor.cli import parsers


@pytest.mark.parametrize("text", ["90m", "1.5h", "1h30m", " 1 Hour 30 mins "])
def test_parse_duration_accepts_common_formats(text):
    assert parsers.parse_duration(text) == timedelta(minutes=90)


@pytest.mark.parametrize("text", ["90", "0m", "-1h", "1 month", ""])
def test_parse_duration_rejects_invalid_text(text):
    with pytest.raises(ValueError, match="not a length of time"):
        parsers.parse_duration(text)


@pytest.mark.parametrize(
    "text", ["2027-01-02T14:30Z", "2027-01-02 14:30", "2027-01-02 14:30 utc", "2027-01-02t15:30+01:00"]
)
def test_parse_timestamp_defaults_to_utc(text):
    assert parsers.parse_timestamp(text) == datetime(2027, 1, 2, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        *(
            (parsers.parse_rate, text, 5_000)
            for text in ("5000", "5,000", "5_000", " 5K ", "5000/s", "300k / min", "18M/h")
        ),
        *(
            (parsers.parse_size, text, 2_560)
            for text in ("2560", "2,560 bytes", "2560B", "2.5KB", "2.5 kib", "2.5k")
        ),
        *((parsers.parse_count, text, 1_100_000) for text in ("1100000", "1,100,000", "1.1M", "1100 k")),
        (parsers.parse_percentage, "0.5 %", 0.005),
    ],
)
def test_amount_parsers_accept_common_formats(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((parsers.parse_rate, text) for text in ("", "-5", "1,5", "0,500", "5m", "nan", "9999M")),
        *((parsers.parse_size, text) for text in ("0", "2.5", "2,5KB", "1GB")),
        *((parsers.parse_count, text) for text in ("0", "1.5", "1,5", "5/s")),
        *((parsers.parse_time_or_duration, text) for text in ("9am", "01/02/2027")),
        *((parsers.parse_percentage, text) for text in ("0.5", "0%", "101%")),
    ],
)
def test_amount_parsers_reject_invalid_text(parse, text):
    with pytest.raises(ValueError, match=r"is not|is over"):
        parse(text)
