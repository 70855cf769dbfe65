"""Relabelers, which give a node's rows new targets and weights for the squared-error search."""
