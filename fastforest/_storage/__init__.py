"""A fitted forest as plain data, and that data as a file. docs/model-files.md is the spec."""
