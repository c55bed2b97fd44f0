"""Notices a stall, and works out its cause from evidence."""
