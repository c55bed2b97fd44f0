"""The side port, which answers for every worker from a thread of its own."""

THREAD_NAME = "stallwatch-port"
