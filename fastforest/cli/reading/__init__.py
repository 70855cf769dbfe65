"""Files to typed columns. A cell or row is read for certain, or the user is told where it is."""
