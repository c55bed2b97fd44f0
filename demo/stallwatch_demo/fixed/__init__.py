"""The services after each post-mortem. Compare with `stallwatch_demo.broken`."""
