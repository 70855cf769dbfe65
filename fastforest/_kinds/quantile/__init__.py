"""The quantile regression forest, which weighs the targets of a row's leaf mates."""
