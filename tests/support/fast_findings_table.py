"""An in-memory findings table, for tests that make too many DynamoDB calls for moto."""

import re

from botocore import xform_name
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters

from tests.simulation.aws.deployment import FINDINGS_TABLE_NAME
from tests.simulation.aws.table import FakeTable
from tests.support.stack_template import SINGLE_ACCOUNT

_CONDITION_ERROR_CODES = "ConditionalCheckFailedException", "TransactionCanceledException"
_EXPRESSION_PATTERN = re.compile(r"Expression': '[^']*'|'[#:]\w+':")  # and placeholders, in a request's repr


class FastFindingsTable:
    """Answers from the simulation's `FakeTable`, which validates nothing.

    So botocore validates every request, and moto validates the first with each set of expressions.
    """

    def __init__(self):
        self._properties = SINGLE_ACCOUNT.get_properties(FINDINGS_TABLE_NAME)
        self._validated_requests = set()
        self.delete_items()

    def delete_items(self):
        self._table = FakeTable(self._properties, on_change=lambda _event_name, _key: None)

    def handle_call(self, make_api_call, client, operation, params):
        """Answer an item operation, and pass any other call to `make_api_call`."""
        model, method = client.meta.service_model, getattr(self._table, xform_name(operation), None)
        if model.service_name != "dynamodb" or method is None:
            return make_api_call(client, operation, params)
        validate_parameters(params, model.operation_model(operation).input_shape)
        if (key := (operation, *_EXPRESSION_PATTERN.findall(repr(params)))) not in self._validated_requests:
            try:
                make_api_call(client, operation, params)
            except ClientError as error:  # moto's items differ, so a condition may fail there
                if error.response["Error"]["Code"] not in _CONDITION_ERROR_CODES:
                    raise
            self._validated_requests.add(key)
        return method(params)
