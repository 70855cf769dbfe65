"""Fills a table's gaps with forests."""

from fastforest._estimators.imputation.imputer import ForestImputer

__all__ = ["ForestImputer"]
