from throttle_doctor.model.messages import Channel, Message
from throttle_doctor.notifications.render.chat import encode_notification
from throttle_doctor.notifications.render.truncation import build_ascii_fallback


def test_ascii_fallback_converts_chat_title_and_description():
    message = Message(channel=Channel.CHAT, subject="café", title="café", body="café")
    assert encode_notification(build_ascii_fallback(message)).isascii()
