"""Everything that is made from results: the failure analysis, comparisons and each report format."""
