"""GTI at TASS 2016: an SVM over the words in each target's scope."""
