"""Caches what botocore and moto would otherwise recompute for every session, mock or request.

Only values that are the same in every test are cached, so no state leaks from one test to another.
"""

from collections import defaultdict
from functools import cache

import botocore.loaders
import moto.core.models
import moto.core.responses
from botocore.hooks import EventAliaser
from moto.core.base_backend import BaseBackend
from moto.sns.models import Subscription


class _SharedCacheLoader(botocore.loaders.Loader):
    """A loader that parses each service model once per process, instead of once per session."""

    _caches_by_search_paths = defaultdict(dict)  # noqa: RUF012

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._cache = self._caches_by_search_paths[tuple(self.search_paths)]


def install_sdk_caches():
    botocore.loaders.Loader = _SharedCacheLoader
    EventAliaser._alias_event_name = _cache_across_instances(
        EventAliaser._alias_event_name, get_key=lambda _aliaser, event_name: event_name
    )

    BaseBackend.urls = property(_cache_across_instances(BaseBackend.urls.fget, get_key=type))
    moto.core.responses.method_names_from_class = cache(moto.core.responses.method_names_from_class)
    # moto generates an RSA key for each subscription, to sign its messages.
    Subscription.private_key = _cache_across_instances(Subscription.private_key, get_key=type)
    # Each `mock_aws()` registers over 1,000 URL patterns for `requests`, which this project does not use.
    moto.core.models.RESPONSES_METHODS = []


def _cache_across_instances(method, get_key):
    """Wrap `method` so that calls share a result if `get_key` returns the same key for their arguments."""
    results = {}

    def get_cached_result(*args):
        if (key := get_key(*args)) not in results:
            results[key] = method(*args)
        return results[key]

    return get_cached_result
