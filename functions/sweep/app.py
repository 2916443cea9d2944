from throttle_doctor.handlers.sweep import handler

__all__ = ["handler"]
