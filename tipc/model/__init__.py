"""Plain data that every layer shares: jobs and their edges, results and events."""
