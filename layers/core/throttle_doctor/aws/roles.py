"""Creates and caches clients that assume a role in another account or Region."""

from functools import lru_cache, partial
from typing import Any

import boto3
import botocore.session
from botocore.credentials import CredentialProvider, CredentialResolver, RefreshableCredentials
from botocore.loaders import create_loader

from throttle_doctor.aws.clients import AWS_ERRORS, Clients, describe_error
from throttle_doctor.errors import SourceFailed

SESSION_NAME = "throttle-doctor"

# Credentials are small, so all are cached. Clients hold connections, and a hub may have hundreds of spokes.
MAX_CACHED_CLIENTS = 16


class AssumedRoleCache:
    def __init__(self, base_clients: Clients) -> None:
        self._base_clients = base_clients
        self._credentials: dict[str, RefreshableCredentials] = {}
        self._loader = create_loader()  # shared, or each session would reload the service models
        self._get_cached_clients = lru_cache(MAX_CACHED_CLIENTS)(self._create_clients)

    def get_clients(self, role_arn: str, region: str) -> Clients:
        try:
            if (credentials := self._credentials.get(role_arn)) is None:
                assume = partial(self._assume_role, role_arn)
                credentials = RefreshableCredentials.create_from_metadata(assume(), assume, "assume-role")
                self._credentials[role_arn] = credentials
        except AWS_ERRORS as error:
            raise SourceFailed(f"Cannot assume {role_arn}: {describe_error(error)}.") from error
        return self._get_cached_clients(credentials, region)

    def discard_credentials(self, role_arn: str) -> None:
        """Drop the cached credentials.

        Deleting a role invalidates them, even if it is recreated with the same name.
        """
        self._credentials.pop(role_arn, None)

    def _assume_role(self, role_arn: str) -> dict[str, Any]:
        # Use the regional STS endpoint: unlike the global endpoint's, its tokens also work in opt-in Regions.
        response = self._base_clients.sts.assume_role(RoleArn=role_arn, RoleSessionName=SESSION_NAME)
        credentials = response["Credentials"]
        return {
            "access_key": credentials["AccessKeyId"],
            "secret_key": credentials["SecretAccessKey"],
            "token": credentials["SessionToken"],
            "expiry_time": credentials["Expiration"].isoformat(),
        }

    def _create_clients(self, credentials: RefreshableCredentials, region: str) -> Clients:
        botocore_session = botocore.session.Session()
        session = boto3.Session(botocore_session=botocore_session)
        botocore_session.register_component("data_loader", self._loader)
        botocore_session.register_component(
            "credential_provider", CredentialResolver([_FixedCredentialProvider(credentials)])
        )
        return Clients(session, region, fail_fast=True)


class _FixedCredentialProvider(CredentialProvider):
    def __init__(self, credentials: RefreshableCredentials) -> None:
        self._credentials = credentials

    def load(self) -> Any:
        return self._credentials
