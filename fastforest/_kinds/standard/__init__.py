"""Random forests, extra trees and single trees, whose leaves hold means or shares of classes."""
