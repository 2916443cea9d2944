"""Reads and validates the capacity settings that CloudFormation and Terraform have in common."""

import re

from throttle_doctor.audit.iac.declarations import (
    DeclaredScalingBounds,
    DeclaredScope,
    DeclaredTable,
    UnresolvedValueError,
)
from throttle_doctor.audit.iac.node import TemplateNode
from throttle_doctor.model.attribution import AssignedSetting
from throttle_doctor.model.limits import TABLE_NAME_PATTERN
from throttle_doctor.model.scaling import format_scalable_dimension, parse_scope
from throttle_doctor.model.table import CapacityScope

PROJECTION_TYPES = ("ALL", "KEYS_ONLY", "INCLUDE")

_RESOURCE_ID_PATTERN = re.compile(rf"table/(?P<table>[^/]+)(/index/{TABLE_NAME_PATTERN})?")


def parse_scalable_target(resource_id: str, dimension: str) -> tuple[str, CapacityScope]:
    """Return the table name and capacity scope that `resource_id` and `dimension` identify."""
    resource_match, scope = _RESOURCE_ID_PATTERN.fullmatch(resource_id), parse_scope(resource_id, dimension)
    if not resource_match or dimension != format_scalable_dimension(scope):
        raise UnresolvedValueError(f"{resource_id!r} with {dimension!r} is no table's or index's capacity")
    return resource_match["table"], scope


def read_billing_mode(table: DeclaredTable, mode: TemplateNode) -> None:
    table.on_demand = mode.to_choice("PROVISIONED", "PAY_PER_REQUEST") == "PAY_PER_REQUEST"
    table.billing_mode_location = mode.location


def read_capacity(scope: DeclaredScope, units: TemplateNode) -> None:
    scope.capacity = units.to_units()
    scope.locations[AssignedSetting.CAPACITY] = units.location


def read_on_demand_max(scope: DeclaredScope, units: TemplateNode) -> None:
    scope.on_demand_max = units.to_optional_units()
    scope.locations[AssignedSetting.ON_DEMAND_MAX] = units.location


def read_scaling_bounds(
    scope: DeclaredScope, minimum: TemplateNode, maximum: TemplateNode, *, is_suspended: bool = False
) -> None:
    if minimum.to_units() > maximum.to_units():
        raise UnresolvedValueError(f"{minimum.path} is above the maximum")
    scope.bounds = DeclaredScalingBounds(minimum.to_units(), maximum.to_units(), is_suspended)
    scope.locations |= {AssignedSetting.MINIMUM: minimum.location, AssignedSetting.MAXIMUM: maximum.location}


def read_target_utilization(scope: DeclaredScope, percent: TemplateNode) -> None:
    if not 0 < percent.to_number() <= 100:
        raise UnresolvedValueError(f"{percent.path} is not a percentage")
    scope.target_utilization = percent.to_number()
