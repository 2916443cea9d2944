"""Loads what earlier releases stored, from `tests/fixtures/stored/<commit>/`.

Never regenerate those files: they represent data in deployed stacks and on users' disks.

- `items.json`: a scan of the findings table.
- `evidence.json`: a file that `diagnose --save` would write.
- `jobs.json`: bodies of messages on the work queue.
- `all-fields.json`: one value of each stored type, with an arbitrary non-default value in every field.

1d10534 has only the first two.
"""

import base64
import gzip
import json

from tests.support.paths import FIXTURES

STORED_FIXTURES = FIXTURES / "stored"
RELEASES = ("1d10534", "2935faa")


def load_stored_items(release):
    """Return the findings table's items as commit `release` wrote them, ready for `put_item`."""
    return json.loads(
        (STORED_FIXTURES / release / "items.json").read_text(),
        object_hook=lambda value: {"B": base64.b64decode(value["B"])} if "B" in value else value,
    )


def load_stored_json(release, file_name):
    return json.loads((STORED_FIXTURES / release / file_name).read_text())


def parse_item_body(item):
    return json.loads(gzip.decompress(item["body"]["B"]))


def drop_added_fields(encoded, stored):
    """Return the JSON value `encoded` without the keys that `stored` lacks: a release may add fields."""
    match encoded, stored:
        case dict(), dict():
            return {key: drop_added_fields(encoded[key], stored[key]) for key in encoded if key in stored}
        case list(), list() if len(encoded) == len(stored):
            return list(map(drop_added_fields, encoded, stored, strict=True))
    return encoded
