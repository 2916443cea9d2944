from tests.support.fake_region import region

__all__ = ["region"]
