"""Drawing a tree's rows and growing the tree."""
