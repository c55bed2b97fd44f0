"""The services as they were on the day of each outage. Compare with `stallwatch_demo.fixed`."""
