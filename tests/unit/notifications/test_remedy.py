import pytest

from throttle_doctor.model.remedy import Cost
from throttle_doctor.notifications.render.remedy import format_cost_sentence


@pytest.mark.parametrize(
    ("typical", "peak", "expected"),
    [
        (40, 40, "Adds about $40 a month."),
        (-40, -40, "Saves about $40 a month."),
        (-40, 40, "Saves about $40 a month, or adds up to $40 if the peak stays."),
        (-40, -10, "Saves about $40 a month, or $10 if the peak stays, since the extra traffic is billed."),
        (0, 40, "Adds about $40 a month only if the peak stays."),
        (40, 10, "Adds about $40 a month."),
        (40, 180, "Adds about $40 a month, or up to $180 if the peak stays."),
        (40, 190, "Adds about $40 a month, or up to $190 ($0.26 an hour) if the peak stays."),
        (0, 0, "Costs about the same."),
    ],
)
def test_format_cost_sentence_distinguishes_savings_from_costs(typical, peak, expected):
    assert format_cost_sentence(Cost(typical, peak)) == expected


def test_format_cost_sentence_notes_prices_from_other_region():
    sentence = format_cost_sentence(Cost(730, 730, other_region=True))
    assert sentence == "Adds about $730 a month ($1.00 an hour), at us-east-1 prices."
