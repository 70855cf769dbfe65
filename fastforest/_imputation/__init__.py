"""Fills a table's gaps with forests."""

from fastforest._imputation.imputer import ForestImputer

__all__ = ["ForestImputer"]
