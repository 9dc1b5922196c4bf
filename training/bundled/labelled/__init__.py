"""Real posts, model-labelled by GUIDE.md. The labels are keyed by a hash, since the texts are not ours."""
