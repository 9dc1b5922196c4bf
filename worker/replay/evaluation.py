"""Goes once through the replayed posts, to compare, score and pick those worth labelling."""

from collections import Counter
from collections.abc import Sequence

from worker.replay.comparison import Comparison, EntityComparison
from worker.replay.database import ReplayDatabase
from worker.replay.labels import LabelSource
from worker.replay.options import PUBLISHED, ReplayOptions
from worker.replay.progress import progress
from worker.replay.runner import Runner
from worker.replay.scores import Scorer
from worker.replay.summary import Summary
from worker.replay.unsure import LeastConfident


def evaluate(
    database: ReplayDatabase,
    runners: Sequence[Runner],
    labels: LabelSource,
    options: ReplayOptions,
    summary: Summary,
) -> None:
    """Fills in the rest of the summary."""
    has_published = options.against == PUBLISHED
    comparison, entities = Comparison(options.examples), EntityComparison()
    scorer = Scorer(runners, has_published=has_published)
    published_by: Counter[str] = Counter()
    least_confident = None
    if options.unsure:
        least_confident = LeastConfident(runners[0].model, options.unsure_count, options.domain)
    with progress("Evaluating", database.count()) as bar:
        for posts in database.batches():
            labelled, unlabelled = [], []
            for post in posts:
                # A worker that lags, or a record that has expired, is no fault of the model's.
                comparison.add(post, counts_unpaired=not has_published)
                if post.baseline or not has_published:
                    entities.add(post)
                if post.baseline and has_published:
                    published_by[post.baseline.model] += 1
                if post.record and (gold := labels.find(post.topic, post.record, post.message)):
                    labelled.append((post, post.record, gold))
                elif post.record:
                    unlabelled.append(post.record)
            scorer.add(labelled)
            if least_confident:
                least_confident.add(unlabelled)  # a labelled post is a test, and must not be trained on
            bar.update(len(posts))
    labels.finish()
    summary.published_by = dict(published_by.most_common())
    summary.scores, summary.scores_of_records = scorer.of_models.result(), scorer.of_records.result()
    if options.against:
        summary.comparison = comparison.result()
    if options.needs_every_post:
        summary.entities = entities.result(is_compared=bool(options.against))
    if least_confident and options.unsure:
        summary.unsure = least_confident.write(options.unsure)
