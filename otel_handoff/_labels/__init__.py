"""Labels by people and by a judge: their files, how they override verdicts, and how far they agree."""
