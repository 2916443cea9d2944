"""Creates AWS sessions and clients, converting configuration errors to a one-line DoctorError."""

from collections.abc import Iterator
from contextlib import contextmanager

import boto3

from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.errors import BadArgumentError, SourceFailed
from throttle_doctor.formatting import capitalize_first


@contextmanager
def open_clients(session: boto3.Session | None, region: str | None) -> Iterator[Clients]:
    """Yield clients for `session` and `region`, by default boto3's default session and its Region."""
    with _translate_aws_errors():
        session = session or boto3.Session()
        if not (region or session.region_name):
            raise BadArgumentError("No AWS Region is set. Pass {region}, or set AWS_DEFAULT_REGION.")
        yield Clients(session, region)


def create_session(profile: str | None, region: str | None = None) -> boto3.Session:
    with _translate_aws_errors():
        return boto3.Session(profile_name=profile, region_name=region)


@contextmanager
def _translate_aws_errors() -> Iterator[None]:
    try:
        yield
    except AWS_ERRORS as error:
        raise SourceFailed(f"{capitalize_first(describe_error(error))}.") from error
