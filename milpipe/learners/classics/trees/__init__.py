"""Decision trees, rules and boosted trees."""
