"""Options that the commands share. This module must not import boto3."""

from pathlib import Path

import click

from throttle_doctor.api.files import read_text
from throttle_doctor.cli.parsers import parse_timestamp
from throttle_doctor.model.level import Level
from throttle_doctor.remediation.prices import LIST_PRICES, load_prices

FILE_PATH = click.Path(dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
region_option = click.option("--region", help="The AWS Region, if not your default.")
profile_option = click.option("--profile", help="The AWS profile.")
all_option = click.option(
    "--all", "show_all", is_flag=True, help="Give detail for every table, not only the worst."
)
end_of_week_option = click.option(
    "--at",
    type=parse_timestamp,
    metavar="TIME",
    help="The end of the week of traffic to use. Settings are always today's.",
)
prices_option = click.option(
    "--prices",
    type=FILE_PATH,
    callback=lambda _context, _option, path: load_prices(read_text(path)) if path else LIST_PRICES,
    help="A JSON file of prices to use in place of the list prices.",
)
fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(Level, case_sensitive=False),
    help="Exit with status 1 if anything is this severe or worse.",
)
html_option = click.option(
    "--html", "report_path", type=FILE_PATH, help="Also write a page with charts to this file."
)
