"""Application code that the broken and the fixed services share."""
