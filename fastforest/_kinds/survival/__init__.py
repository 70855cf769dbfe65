"""The random survival forest, which splits by the log-rank statistic."""
