from stallwatch._adapters.httpx import install

__all__ = ["install"]
