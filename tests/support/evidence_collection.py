"""Collects evidence from the mock account, with an interceptor around each botocore call.

An interceptor takes the operation name, its parameters, and a function that makes the original call.
"""

import threading
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from unittest import mock

import boto3
from botocore.client import BaseClient

from tests.support.diagnosis_cases import NOW
from throttle_doctor.aws.clients import Clients
from throttle_doctor.aws.collect import collect_evidence
from throttle_doctor.aws.request_cache import RequestCache
from throttle_doctor.demo.mock_aws import simulate_aws
from throttle_doctor.model.time_series import Period

PERIOD = Period.from_end(NOW, timedelta(hours=1))


@cache
def _create_clients():
    return Clients(boto3.Session())


def get_shared_clients():
    """Return clients with an empty request cache. Tests share them, because creating them is slow."""
    clients = _create_clients()
    clients.best_effort.request_cache = RequestCache()
    return clients


@contextmanager
def intercept_calls(intercept):
    """Route each call through `intercept`. On exit, join background reads so none outlives the mocks."""
    original_call, existing_threads = BaseClient._make_api_call, set(threading.enumerate())

    def make_call(client, operation, params):
        return intercept(operation, params, lambda: original_call(client, operation, params))

    with mock.patch.object(BaseClient, "_make_api_call", make_call):
        try:
            yield
        finally:
            for thread in set(threading.enumerate()) - existing_threads:
                thread.join()


@contextmanager
def seed_scenario(scenario, intercept=lambda operation, params, call: call()):
    with simulate_aws() as mock_aws, intercept_calls(intercept):
        yield mock_aws.seed_table(scenario, NOW)


def collect_scenario(scenario, *intercept, **options):
    with seed_scenario(scenario, *intercept):
        return collect_evidence(get_shared_clients(), "orders", PERIOD, **options)


def build_status_interceptor(status, metric):
    def intercept_call(name, params, call):
        response = call()
        for query, result in zip(
            params.get("MetricDataQueries", ()), response.get("MetricDataResults", ()), strict=True
        ):
            if query["MetricStat"]["Metric"]["MetricName"].endswith(metric):
                result.update(StatusCode=status, Timestamps=[], Values=[])
        return response

    return intercept_call
