"""Works out what results mean: the causes of failures, and the verdicts against earlier runs."""
