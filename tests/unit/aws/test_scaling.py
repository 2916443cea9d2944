import pytest

from tests.support.diagnosis_cases import INDEX_WRITES, NOW
from throttle_doctor.aws import scaling
from throttle_doctor.model.scaling import RejectionReason, ScalingActivity

ACTIVITY = {
    "ResourceId": "table/orders/index/by-status",
    "ScalableDimension": "dynamodb:index:WriteCapacityUnits",
    "StartTime": NOW,
    "Description": "Setting write capacity units to 15.",
    "StatusCode": "Successful",
}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"Cause": "monitor alarm High in state ALARM triggered policy p"},
            ScalingActivity(INDEX_WRITES, NOW, 15),
        ),
        (
            {"Cause": "maximum capacity was set to 15"},
            ScalingActivity(INDEX_WRITES, NOW, 15, by_new_bounds=True),
        ),
        ({"Description": "Setting min capacity to 15 and max capacity to 20"}, None),
        ({"StatusCode": "InProgress"}, None),
        ({"StatusCode": "Failed", "NotScaledReasons": [{"Code": "AlreadyAtMinCapacity"}]}, None),
        (
            {
                "StatusCode": "Failed",
                "NotScaledReasons": [{"Code": "AlreadyAtMaxCapacity", "MaxCapacity": 9}],
            },
            ScalingActivity(INDEX_WRITES, NOW, 9, RejectionReason.AT_MAXIMUM),
        ),
        (
            {"StatusCode": "Failed", "StatusMessage": "Reason: Table IOPS are currently being updated"},
            ScalingActivity(INDEX_WRITES, NOW, 15, RejectionReason.OTHER),
        ),
    ],
)
def test_parse_activity_classifies_outcome(fields, expected):
    assert scaling.parse_activity(ACTIVITY | fields) == expected
