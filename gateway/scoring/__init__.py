"""How a reply becomes an outcome: by a reference, the judge, a check or the team's own code."""
