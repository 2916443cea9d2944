from throttle_doctor.handlers.analyze import handler

__all__ = ["handler"]
