"""The passes over the rows between two stages of a boosted forest, and in a link."""
