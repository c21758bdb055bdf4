"""The command's jobs from start to end: check, load, fit, test, write."""
