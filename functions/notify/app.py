from throttle_doctor.handlers.notify import handler

__all__ = ["handler"]
