"""The `plan` command."""

from typing import Any

import click

from throttle_doctor import api
from throttle_doctor.api.files import translate_read_errors
from throttle_doctor.api.session import create_session
from throttle_doctor.cli import options, parsers
from throttle_doctor.cli.exit_status import exit_on_failure
from throttle_doctor.cli.json_output import print_json
from throttle_doctor.errors import BadInput
from throttle_doctor.model.level import Level
from throttle_doctor.output.plan import print_plan
from throttle_doctor.plan.units import Consistency

# About twice the size of a 400 KB item of tiny values, as indented DynamoDB JSON.
MAX_ITEM_FILE_CHARS = 32_000_000


@click.command("plan")
@click.argument("table")
@click.option(
    "--reads", type=parsers.parse_rate, metavar="RATE", help="Reads a second, such as 5000 or 300k/min."
)
@click.option("--writes", type=parsers.parse_rate, metavar="RATE", help="Items written a second.")
@click.option(
    "--total", is_flag=True, help="The rates include today's traffic, and do not come on top of it."
)
@click.option("--item", "item_file", metavar="FILE|-", help="A sample item, as plain or DynamoDB JSON.")
@click.option(
    "--item-size", type=parsers.parse_size, metavar="SIZE", help="Such as 2.5KB.  [default: the average]"
)
@click.option(
    "--consistency",
    type=click.Choice(Consistency, case_sensitive=False),
    default=Consistency.EVENTUAL,
    help="Of the reads or the scan.  [default: eventual]",
)
@click.option("--index", metavar="NAME", help="Read or scan this index, not the table.")
@click.option("--items-per-read", type=click.IntRange(1), metavar="N", help="For a Query.  [default: 1]")
@click.option("--transactional-writes", is_flag=True, help="The writes are made in transactions.")
@click.option(
    "--changes",
    metavar="A,B",
    multiple=True,
    help="The writes are updates that change these attributes.",
)
@click.option(
    "--busiest-key",
    type=parsers.parse_percentage,
    metavar="N%",
    help="The share of requests that one key gets.",
)
@click.option("--scan", is_flag=True, help="Plan a full scan: its cost, and a pace that spares live traffic.")
@click.option("--statement", metavar="SQL", help="PartiQL: say whether it scans, and what it costs.")
@click.option(
    "--items", type=parsers.parse_count, metavar="N", help="Plan a bulk load of this many, such as 40M."
)
@click.option(
    "--by", type=parsers.parse_time_or_duration, metavar="TIME", help="Its deadline: a time, or such as 6h."
)
@click.option(
    "--start",
    type=parsers.parse_time_or_duration,
    metavar="TIME",
    help="Of an event or a bulk load.  [default: now]",
)
@click.option(
    "--end", type=parsers.parse_time_or_duration, metavar="TIME", help="Of an event: a time, or such as 3h."
)
@options.fail_on_option
@options.end_of_week_option
@options.prices_option
@options.json_option
@options.region_option
@options.profile_option
def command(
    table: str,
    item_file: str | None,
    changes: tuple[str, ...],
    fail_on: Level | None,
    as_json: bool,
    profile: str | None,
    **arguments: Any,
) -> None:
    """Check whether a table will take a planned load.

    TABLE is a name or an ARN. Its settings and metrics are read, and never its items.

    \b
      throttle-doctor plan orders --writes 3000 --reads 20k --item order.json
      throttle-doctor plan orders --writes 3000 --start 2027-02-01T09:00Z --end 3h
      throttle-doctor plan orders --statement "SELECT * FROM orders WHERE status = ?"
      throttle-doctor plan orders --items 40M --by 6h
      throttle-doctor plan orders --scan
    """
    plan = api.plan(
        table,
        item=None if item_file is None else _read_item_text(item_file),
        changes=_parse_attribute_names(changes),
        session=create_session(profile),
        **{name: value for name, value in arguments.items() if value is not None},
    )
    if as_json:
        print_json(plan)
    else:
        print_plan(plan)
    exit_on_failure([], filter(None, [plan.severity]), fail_on)


def _parse_attribute_names(option_values: tuple[str, ...]) -> list[str]:
    names = [
        name.strip() for option_value in option_values for name in option_value.split(",") if name.strip()
    ]
    if option_values and not names:
        raise BadInput("--changes names no attribute.")
    return names


def _read_item_text(file: str) -> str:
    if not file:  # Probably an unset shell variable.
        raise BadInput("--item names no file.")
    if file.lstrip().startswith("{"):
        return file  # Inline JSON, as the AWS CLI's --item accepts.
    name = "standard input" if file == "-" else file
    with translate_read_errors(name), click.open_file(file, encoding="utf-8-sig") as stream:
        text: str = stream.read(MAX_ITEM_FILE_CHARS + 1)
    if len(text) > MAX_ITEM_FILE_CHARS:
        raise BadInput(f"Cannot read {name}: it is far too long for one item, which is at most 400 KB.")
    return text
