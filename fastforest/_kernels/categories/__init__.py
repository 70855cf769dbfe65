"""Category columns: ordering their levels, so that the numeric search can cut them."""
