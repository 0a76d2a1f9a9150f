"""The report of a load test, and its JSON, HTML and JUnit formats."""
