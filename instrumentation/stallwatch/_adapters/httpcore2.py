from stallwatch._adapters.httpcore import install

__all__ = ["install"]
