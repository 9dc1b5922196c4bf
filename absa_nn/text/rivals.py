"""Who an opinion is about, in a post that is to or about one entity and brings up a rival.

"The fees are a rip-off, I am moving to Zenith" blames the post's subject, and "Tried Zenith, the fees are a
rip-off" the rival. What tells them apart is where the clause stands, its pronouns, and whether the writer is
going to the rival or coming from it. Such posts are few, so they are read one at a time.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from absa_nn.ragged import Indices, rows_of, where
from absa_nn.text.clauses import ONE_WORD, Clauses
from absa_nn.text.entities import Entities
from absa_nn.text.normalise import fold
from absa_nn.text.roles import CONTRASTS, Role
from absa_nn.text.segment import Segments

NOBODY = -1
TOWARDS, AWAY = 1, -1  # the signs of what is then likely to be said of the rival
_THIS_AND_NEXT = np.array([[0], [1]])
_MOVE_REACH = 5  # words between a name and the verb, in a post with no subject
_REACH = 80  # code points that are read of a clause, or around a name


def _any(spaced: str, unspaced: str) -> str:
    """A pattern for folded text. Chinese and Japanese have no word boundaries to hold on to."""
    return rf"(?:\b(?:{fold(spaced)})\b|{fold(unspaced)})"


def _before(spaced: str, unspaced: str) -> re.Pattern[str]:
    """For the text that ends where a name begins."""
    return re.compile(_any(spaced, unspaced) + r"(?: (?:the|my|el|la|le|o|a|de|het|der|dem|die))? *$")


def _after(spaced: str, unspaced: str) -> re.Pattern[str]:
    return re.compile(r"\W*" + _any(spaced, unspaced))


_COMPARED = _before(
    r"(?:than|unlike|compared (?:to|with)|instead of|(?:not|nothing) like|as \w+ as|a diferencia del?|"
    r"contrairement (?:a|au)|anders als|im gegensatz zur?|in tegenstelling tot|ao contrario d[aeo]|"
    r"a differenza di|чем|в отличие от|лучше|хуже|дороже|daripada|عكس|(?:أفضل|أسوأ|أغلى) من|"
    r"(?:mas|menos|mejor|peor|plus|moins|mieux|meilleure?s?|pire|mais|melhor|pior)(?: \w+){0,2} (?:do )?que|"
    r"(?:meglio|peggio|piu \w+) (?:di|che)|\w+er (?:als|dan))(?: (?:at|on|with|en|con|chez|bei|bij|в|у))?",
    "比|不如|不像",
)
_COMPARED_AFTER = _after(r"[dt][ae]n (?:cok )?daha|\w+ aksine", "より|と違|と比べ")
_TO = _before(
    r"(?:switch|mov|chang|transfer|migrat|tak\w+ (?:my|our)|cambi|pass?[aoe]|mud|vado|vou\b|voy|vais|pars|"
    r"stap|overst|overge|(?:ge)?wechs|gehe|переш|перех|перей|ухож|уйд|ушел|ушл|pindah|\w*نتقل|\w*تحول)\w*"
    r"(?: [\w']+){0,3} (?:to|a|al|chez|vers|naar|zu[rm]?|para|pr[ao]|на|в|к|ke|إلى|ل)|hello|prefi?er\w*|"
    r"(?:going|off|back|over) to|stick\w* (?:to|with)|thank god for|should(?:'ve| have| of)(?: \w+){1,3}",
    "[换改转][到成用去投买]了?|[换改]",
)
_TO_AFTER = _after(
    r"y?[ae] gec\w+|(?:\w+ )?(?:instead(?! of)|next time|from now on|in (?:the )?future|here i come|"
    r"wechseln|gewechselt|overstappen|overgestapt)|"
    r"(?:(?:is|are|s|es|est|ist|e|so|much|far|way|mucho|bien|veel|viel|muito|molto|намного|гораздо|cok) )*"
    r"(?:better|cheaper|mejor|mieux|meilleure?|beter|besser|melhor|meglio|migliore|лучше|daha iyi|أفضل)",
    "[にへ](?:乗り?換|変え|移)|更好|好多了|の方が[良い]",
)
_FROM = _before(
    r"(?:switch|mov|chang|c[ao]m)\w*(?: \w+){0,3} from|left|leaving|quit|ditch\w*|dump\w*|dropp\w*|goodbye|"
    r"dej[ea]\w*|vengo de|quitt\w*|weg (?:bij|von)|deixei|lasciato|(?:ушел|ушл|ухож|переш)\w* (?:из|от|с)|"
    r"تركت",
    "离开了?|放弃了?",
)
_FROM_AFTER = _after(r"[dt][ae]n (?:ayril|gec|gel)\w+", "から(?:乗り?換|変え|移)|を(?:やめ|解約)")
_PLANS = re.compile(_any("next time|from now on|la proxima vez|la prochaine fois", "下次|以后"))
_DENIAL = re.compile(
    _any(
        r"never|not|\w+n't|dont|wont|regret\w*|mistake|avoid|no|nunca|arrepiento|jamais|pas|nooit|niet|spijt|"
        r"nie|nicht|bereue|nao|non|не|зря|жалею|لن|لا",
        "后悔|别|不要",
    )
    + r"(?: +[\w']+){0,2} *$"
)
_REGRET = re.compile(_any(r"mistake|error|erreur|fout|fehler|erro|errore|ошибк\w+", "后悔"))
# The subject is "you" or "this bank". Only the first pronoun counts, as in "they charge you for it".
_HERE = _any(
    r"you|your|yours|ur|y'?all|here|(?:this|these)(?! is| was| are)|ustedes|vosotros|vuestr\w+|tus?|"
    r"est[ea](?! muy)|aqui|vous|votre|vos|ici|cette|jullie|uw|deze|hier|euch|eure?[rnm]?|diese[rs]?|voces|"
    r"vostr\w|quest[ao]|вы|вас|ваш\w*|здесь|тут|эт(?:от|а|ом|ой)|siz\w*|bu|burada|\w{3,}كم|هذا|هذه|kalian",
    "你|您|这[家个款里]|この|ここ|こちら",
)
_THERE = _any(
    r"they|their|theirs|them|there(?! is| are| was)|ellos|sus?|ils|eux|leurs?|hun|zij|ze|deren|dort|eles|"
    r"deles|loro|они|их|них|там|onlar\w*|mereka",
    "他们|那[家里边]|そこ",
)
_PRONOUN = re.compile(f"(?P<here>{_HERE})|{_THERE}")
# These begin a clause.
_RELATIVE = _after(r"which|who|whose|where|que|cuy\w+|donde|qui|waar|che|котор\w+|где", "(?!)")
_GOES_ON = _after("|".join(CONTRASTS) + "|and|y|et|en|und|e|и|ve", "但|可是|结果")
_RESULT = _after("so|that'?s why|por eso|asi que|donc|dus|deshalb|поэтому", "所以")


class Named(NamedTuple):
    """A mention, with what the words beside it say."""

    word: int
    entity: int  # its row
    direction: int = 0
    is_compared: bool = False  # as in "worse than Zenith", which judges the subject
    until: int = -1  # a verdict up to this word that goes against the direction is on the subject


class Verdict(NamedTuple):
    first: int  # the words of its clause
    end: int
    sentence: int
    word: int  # the one that most decides it
    sign: int


class RivalPost:
    def __init__(self, clauses: Clauses, named: list[Named], subject: int, is_addressed: bool) -> None:
        """`subject` is a row of the entities, or NOBODY. If it is only addressed, "they" is someone else."""
        self.subject, self._clauses, self._named, self._is_addressed = subject, clauses, named, is_addressed
        self._places = [each.word for each in named]

    def direction(self, entity: int) -> int:
        """To go to a rival is to leave the subject."""
        if entity == self.subject:
            return AWAY * any(each.direction == TOWARDS for each in self._named)
        return self._directions.get(entity, 0)

    @cached_property
    def _directions(self) -> dict[int, int]:
        return {each.entity: each.direction for each in self._named if each.direction}

    def owners(self, rows: list[list[int]]) -> list[int | None]:
        """For each `Verdict`, a row of the entities, or NOBODY, or None where the usual rules decide."""
        verdicts = list(map(Verdict._make, rows))
        spans = [
            (bisect_left(self._places, each.first), bisect_left(self._places, each.end)) for each in verdicts
        ]
        said: defaultdict[int, int] = defaultdict(int)  # of each mention, in its own clause
        for verdict, (first, end) in zip(verdicts, spans, strict=True):
            said[end - 1] += verdict.sign * (first < end)
        return [
            self._of_named(verdict, first, end)
            if first < end
            else self._of_nameless(verdict, first, said[first - 1])
            for verdict, (first, end) in zip(verdicts, spans, strict=True)
        ]

    def _of_named(self, verdict: Verdict, first: int, end: int) -> int | None:
        """Its clause has the mentions from `first` to before `end`."""
        rival = self._named[max(first, bisect_right(self._places, verdict.word, first, end) - 1)]
        if verdict.sign * rival.direction < 0 and verdict.word <= rival.until:
            return self.subject
        if end - first > 1 or rival.entity == self.subject or self.subject == NOBODY:
            return None
        if rival.is_compared or verdict.sign >= 0:
            return self.subject if rival.is_compared else None
        # "You lost the bag that Zenith handed over", but not "thank you Zenith".
        pronoun = _PRONOUN.search(_text(self._clauses, verdict.first, rival.word - 1))
        return self.subject if pronoun and pronoun["here"] else None

    def _of_nameless(self, verdict: Verdict, following: int, said_of_last: int) -> int | None:
        """`following` is the next mention."""
        sentences, last = self._clauses.segments.sentence_words, self._named[following - 1]
        follows_rival = following > 0 and last.entity != self.subject and not last.is_compared
        if follows_rival and last.word >= sentences[max(0, verdict.sentence - 1)]:
            if self.subject == NOBODY:
                return None
            clause = _text(self._clauses, verdict.first, verdict.end)
            if (pronoun := _PRONOUN.search(clause)) and pronoun["here"]:
                return self.subject
            agreement = verdict.sign * (last.direction or said_of_last)
            is_they = pronoun is not None and (last.direction != TOWARDS or agreement > 0)
            if last.word >= sentences[verdict.sentence]:
                goes_on = agreement >= 0 or is_they or bool(_GOES_ON.match(clause))
            elif self._is_addressed:
                goes_on = is_they or (agreement > 0 and verdict.sign > 0)
            else:
                goes_on = agreement > 0 and (is_they or last.direction == TOWARDS)
            return last.entity if goes_on else self.subject
        for later in self._named[following : following + 1]:  # "The staff were rude, so I left Zenith"
            is_explained = verdict.sign * later.direction > 0 and later.word < sentences[verdict.sentence + 1]
            if is_explained and _RESULT.match(_text(self._clauses, verdict.end, later.word)):
                return later.entity
        return None if self.subject == NOBODY and verdict.sign >= 0 else self.subject


def find_rivals(
    clauses: Clauses, entities: Entities, texts: Indices
) -> tuple[dict[int, RivalPost], list[int]]:
    """The posts that have a rival, by text, and the words at which to cut their sentences around it.

    `texts` (M) are the mentions'.
    """
    segments = clauses.segments
    has_subject, mentions = _candidates(clauses, entities, texts)
    if not len(mentions):
        return {}, []
    texts, words, rows = texts[mentions], segments.mention_words[mentions], entities.of_mentions[mentions]
    first, end = clauses.words[clauses.of_words[words] + _THIS_AND_NEXT]
    floor, ceiling = segments.sentence_words[rows_of(segments.sentence_words, words) + _THIS_AND_NEXT]
    is_subject = has_subject[texts] & (rows == entities.bounds[texts])
    named: defaultdict[int, list[Named]] = defaultdict(list)
    for text, is_own, *mention in np.array([texts, is_subject, words, rows, first, end]).T.tolist():
        named[text].append(Named(*mention[:2]) if is_own else _read(segments, *mention))

    posts = {}
    for text, own in named.items():
        if has_subject[text]:
            posts[text] = RivalPost(clauses, own, int(entities.bounds[text]), not entities.has_subject[text])
        elif chosen := {each.entity for each in own if each.direction == TOWARDS}:
            left = next((each.entity for each in own if each.entity not in chosen), NOBODY)
            posts[text] = RivalPost(clauses, own, left, is_addressed=False)

    is_cut = ~is_subject & np.fromiter(map(posts.__contains__, texts.tolist()), np.bool_)
    is_bare = clauses.size(first, end) <= ONE_WORD  # "Zenith, which I left, ...": no clause on its own
    before = first[is_cut & (first > floor) & ~(is_bare & (end == ceiling))].tolist()
    after = np.array([end, ceiling]).T[is_cut & (end < ceiling) & ~is_bare].tolist()
    return posts, before + [word for word, stop in after if not _RELATIVE.match(_text(clauses, word, stop))]


def _candidates(clauses: Clauses, entities: Entities, texts: Indices) -> tuple[NDArray[np.bool_], Indices]:
    """Which (N) texts have a subject, and all the mentions of the texts that may have a rival.

    With no entity of its own, a post's subject is the handle that it begins with.
    """
    segments, words = clauses.segments, clauses.segments.mention_words
    first_words, end_words = segments.starts.searchsorted(segments.text_starts[texts + _THIS_AND_NEXT])
    is_handle = (segments.words.codes[segments.starts[words]] == ord("@")) & ~entities.has_subject[texts]
    is_address = is_handle & (clauses.size(first_words, words) == 0)
    has_subject = entities.has_subject.copy()
    has_subject[texts[is_address]] = True
    is_rival = has_subject[texts] & (entities.of_mentions != entities.bounds[texts])
    is_rival[1:] &= ~(
        is_address[:-1] & is_handle[1:] & (np.diff(words) == 1)
    )  # "@acme @zenith" addresses both
    moves = np.append(-1, where(clauses.roles == Role.MOVE.value))
    last_move = moves[moves.searchsorted(np.minimum(words + _MOVE_REACH, end_words)) - 1]
    may_move = ~has_subject[texts] & (last_move >= np.maximum(first_words, words - _MOVE_REACH))
    is_chosen = np.zeros(len(has_subject), np.bool_)
    is_chosen[texts[is_rival | may_move]] = True
    return has_subject, where(is_chosen[texts])


def _text(clauses: Clauses, first: int, end: int) -> str:
    """The beginning of some words, folded."""
    words = clauses.segments.words
    return (
        fold(words.text[words.starts[first] : min(words.ends[end - 1], words.starts[first] + _REACH)])
        if first < end
        else ""
    )


def _read(segments: Segments, word: int, entity: int, first: int, end: int) -> Named:
    """A mention, in the clause from the word `first` to before `end`."""
    words = segments.words
    start, stop = words.starts[word], words.ends[word]
    before = fold(words.text[max(words.starts[first], start - _REACH // 2) : start])
    after = fold(words.text[stop : min(words.ends[end - 1], stop + _REACH // 2)])
    if _COMPARED.search(before) or _COMPARED_AFTER.match(after):
        return Named(word, entity, is_compared=True)
    for direction, leading, trailing in ((AWAY, _FROM, _FROM_AFTER), (TOWARDS, _TO, _TO_AFTER)):
        if found := leading.search(before):
            is_denied = _DENIAL.search(before, 0, found.start()) or _REGRET.search(after)
            return Named(word, entity, 0 if is_denied else direction, until=word)
        if trailing.match(after):
            return Named(word, entity, 0 if _DENIAL.search(before) else direction, until=end)
    if (plan := _PLANS.search(before)) and not _DENIAL.search(before, plan.end()):
        return Named(word, entity, TOWARDS, until=word)
    return Named(word, entity)
