"""The isolation forest, which finds the rows that random cuts soon leave alone."""
