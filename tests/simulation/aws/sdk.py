"""Fake boto3 sessions and clients.

Creating and calling real ones would dominate the simulation's run time.
"""

from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import botocore.session
from botocore.exceptions import ReadTimeoutError
from botocore.hooks import HierarchicalEmitter

from throttle_doctor.demo.stack import ACCOUNT, REGION

_MODEL_SESSION = botocore.session.Session()
_PAGINATION_TOKENS = {
    "NextToken": "NextToken",
    "LastEvaluatedKey": "ExclusiveStartKey",
    "LastEvaluatedTableName": "ExclusiveStartTableName",
}


class SdkCall(NamedTuple):
    client: FakeClient
    operation: str
    params: dict


class FakeClient:
    def __init__(self, handle_call, account, service, region=None, config=None):
        self._handle_call = handle_call
        self.account, self.service, self.region = account, service, region or REGION
        self.meta = SimpleNamespace(
            config=config, events=HierarchicalEmitter(), service_model=_get_service_model(service)
        )

    def __getattr__(self, method):
        operation = method.title().replace("_", "")
        return lambda **params: self._handle_call(SdkCall(self, operation, params))

    def get_paginator(self, method):
        def paginate(**params):
            while True:
                yield (page := getattr(self, method)(**params))
                next_page_params = {
                    request_key: page[response_key]
                    for response_key, request_key in _PAGINATION_TOKENS.items()
                    if response_key in page
                }
                if not next_page_params:
                    return
                params |= next_page_params

        return SimpleNamespace(paginate=paginate)

    def compute_total_timeout(self):
        """Return the seconds until an unanswered call fails, given the client's read timeout and retries."""
        config, service = self.meta.config, self.meta.service_model.service_id.hyphenize()
        timeout = ReadTimeoutError(endpoint_url="")
        retry_decisions = self.meta.events.emit(
            f"needs-retry.{service}", caught_exception=timeout, response=None, attempts=1
        )
        is_retried = all(decision is not False for _, decision in retry_decisions)
        return config.read_timeout * (config.retries["total_max_attempts"] if is_retried else 1)


@cache
def _get_service_model(service):
    return _MODEL_SESSION.get_service_model(service)


class _FakeBotocoreSession(dict):
    register_component = dict.__setitem__


@contextmanager
def patch_sdk(handle_call):
    def create_session(botocore_session=None, region_name=None, profile_name=None):
        def create_client(*args, **kwargs):
            # `assume_role` returns the account ID as the access key.
            role_credentials = botocore_session and botocore_session["credential_provider"].load_credentials()
            return FakeClient(
                handle_call, role_credentials.access_key if role_credentials else ACCOUNT, *args, **kwargs
            )

        return SimpleNamespace(client=create_client, region_name=region_name or REGION)

    with (
        mock.patch("boto3.Session", create_session),
        mock.patch("botocore.session.Session", _FakeBotocoreSession),
    ):
        yield
