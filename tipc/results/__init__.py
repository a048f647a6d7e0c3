"""What a run leaves behind: the journal, and all that is made from it."""
