"""Takes one run from its plan to its results. The command line and the library both come through here."""
