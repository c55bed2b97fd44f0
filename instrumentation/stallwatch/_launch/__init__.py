"""Ways to start stallwatch without a change to the application's code."""
