"""All that the service keeps: one SQLite database, and the files that its rows name."""
