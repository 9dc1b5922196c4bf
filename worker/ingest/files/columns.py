"""The usual names of a post's columns. Rows' keys depend on them, so new ones go in names.py."""

import re
from collections.abc import Mapping, Sequence

from worker.ingest.folding import fold

# Best first. "review_text", "Review Text" and "reviewText" are all "reviewtext".
_USUAL_NAMES = {
    "text": "text reviewtext reviewstext reviewbody reviewcontent fulltext tweettext review body content "
    "comment comments feedback message tweet reviews post texto comentario resena texte avis commentaire "
    "kommentar tekst metin yorum текст отзыв 评论 评论内容",
    "title": "reviewtitle reviewstitle reviewheadline title headline summary",
    "id": "reviewid reviewsid tweetid commentid idstr id",
    "created_at": "createdat reviewdate reviewsdate tweetcreated datetime timestamp date created createddate "
    "datecreated publishedat published postedat time at fecha datum",
    "entity": "entity brand business businessname company restaurant hotel airline product productname "
    "businessid productid asin",
    "lang": "lang language reviewerlanguage",
    "domain": "domain",
    "author": "author username screenname reviewer reviewername user userid",
    "url": "url reviewurl link permalink",
    "rating": "rating stars starrating star reviewrating reviewsrating overall score",
    "repost": "repost isretweet",
}


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name)) or name.strip()


USUAL_KEYS = {field: [column_key(name) for name in names.split()] for field, names in _USUAL_NAMES.items()}


class ColumnNames:
    needs_text = True  # whether a header must name the text

    def __init__(self, chosen: Mapping[str, str]) -> None:
        """A field chosen as "" is left out."""
        self.chosen = {field: name for field, name in chosen.items() if name}
        taken = {column_key(name) for name in self.chosen.values()}
        self._keys = {
            field: [key for key in keys if key not in taken]
            for field, keys in USUAL_KEYS.items()
            if field not in chosen
        } | {field: [column_key(name)] for field, name in self.chosen.items()}

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The column index of each field that the header has."""
        found = [column_key(name[:100]) for name in header]
        return {
            field: found.index(key)
            for field, keys in self._keys.items()
            if (key := next((key for key in keys if key in found), None))
        }
