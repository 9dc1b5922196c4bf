"""Scores, for people to read."""

from training.evaluate import Scores


def describe(scores: Scores) -> str:
    figures = {
        "aspect F1": scores.aspect_f1,
        "polarity accuracy": scores.polarity_accuracy,
        "macro-F1": scores.polarity_macro_f1,
        "mean recall": scores.polarity_mean_recall,
    }
    listed = ", ".join(f"{name} {figure:.1f}" for name, figure in figures.items() if figure is not None)
    if not listed:
        return "no scores, since this architecture does not give the kind of label that the file has"
    return f"{listed} ({scores.polarity_decisions} polarity labels)"
