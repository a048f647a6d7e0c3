"""Works out what results mean: why jobs failed, and what has changed since earlier runs."""
