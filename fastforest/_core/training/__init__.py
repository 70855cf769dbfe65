"""From a user's table and parameters to grown trees."""
