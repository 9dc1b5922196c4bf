"""INSIGHT-1 at SemEval-2016 Task 5 (Ruder, Ghaffari and Breslin): one CNN for aspects, one for polarity."""
