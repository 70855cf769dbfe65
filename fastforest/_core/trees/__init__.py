"""Finished trees and forests as plain arrays, and what can be derived from them."""
