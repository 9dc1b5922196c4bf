"""Messages in the formats of real feeds, read as posts."""
