"""What a column's name says of it, in any case, word order or common language."""

import re
from functools import lru_cache

from worker.ingest.folding import fold

Meaning = frozenset[str]

_WORDS = {
    "post": "review reviews tweet tweets post posts comment comments commentary feedback message messages "
    "msg complaint opinion opinions testimonial remarks comentario comentarios resena opiniones avaliacao "
    "avis commentaire commentaires kommentar rezension meinung erfahrungsbericht bewertung recensione "
    "commento recensie opinia komentarz recenzja yorum yorumlar ulasan komentar omdome anmeldelse отзыв "
    "отзывы отзыва комментарий відгук 评论 评价 評論 評價 短评 留言 レビュー コメント 口コミ 리뷰 댓글 후기 "
    "تعليق التعليق مراجعة รีวิว ความคิดเห็น",
    "text": "text texts txt texto texte testo tekst metin teks текст 文本 正文 本文 テキスト نص النص ข้อความ",
    "body": "body content contents narrative verbatim selftext sentence contenido conteudo contenu inhalt "
    "contenuto inhoud tresc icerik isi 内容 內容 내용",
    "full": "full extended",
    "description": "description desc caption snippet details notes descripcion descricao beschreibung",
    "derived": "clean cleaned processed preprocessed lower lemma lemmatized stemmed tokens tokenized "
    "rendered html",
    "title": "title headline heading summary subject titulo titre titel titolo tytul baslik judul заголовок "
    "标题 標題 タイトル 제목",
    "id": "id uuid guid",
    "document": "doc document record ticket",
    "time": "date datetime time timestamp ts at on day when created creation create fecha hora heure datum "
    "zeit uhrzeit zeitpunkt erstellt dato tarih tarihi tanggal waktu дата время 时间 日期 時間 日 日付 日時 "
    "날짜 작성일 تاريخ التاريخ วันที่",
    "published": "published publish publication pub posted reviewed written submit submitted submission "
    "received sent publicacion publicacao pubblicazione публикации 发布 发表 投稿",
    "later": "updated update modified edited edit last experience experienced stay stayed visit visited "
    "travel flown purchase order",
    "load": "scrape scraped scraping crawl crawled load loaded import imported ingest ingested ingestion "
    "export exported fetch fetched collect collected collection insert inserted extracted extraction "
    "retrieved downloaded etl sync synced seen added 抓取 爬取 采集",
    "person": "user users author reviewer customer consumer by from poster commenter member account profile "
    "autor auteur autore usuario utilisateur utente benutzer nutzer kunde cliente client kullanici pengguna "
    "kunden автор пользователь 用户 作者 用戶 投稿者 ユーザー 작성자",
    "handle": "username screen handle nickname nick login acct pseudo 昵称",
    "name": "name display nombre nome nom naam nama adi имя название 名称 名",
    "entity": "entity",
    "brand": "brand marca marque marke merk marka бренд 品牌",
    "business": "business company restaurant hotel airline bank insurer carrier operator provider "
    "organization organisation empresa entreprise assureur unternehmen firma azienda restaurante ristorante "
    "banco banque establishment establecimiento etablissement 店舗 店 компания банк 公司 酒店 餐厅 商家",
    "product": "product app application package game movie film drug course store shop place venue merchant "
    "asin producto produto produit produkt prodotto produk urun tienda loja товар 商品 产品 店铺",
    "rating": "rating ratings stars star rate estrellas estrelas etoiles sterne stelle sterren calificacion "
    "puntuacion valoracion ocena puan bintang betyg оценка рейтинг 评分 評分 星级 評価 평점 별점 التقييم",
    "score": "score overall note nota voto",
    "lang": "lang language locale idioma langue sprache lingua язык 语言",
    "url": "url link permalink uri",
    "likes": "like likes favorite favorites favourite favourites upvotes ups thumbs helpful useful vote "
    "votes 点赞 有用",
    "count": "count counts total number num length len avg average",
    "repost": "repost retweet",
    "reply": "reply replies replied response responded answer owner developer respuesta reponse antwort 回复",
    # Of another post, of another thing, or the same text again.
    "other": "retweeted quoted quote parent conversation thread translated translation image images photo "
    "photos avatar picture media address location bio email phone birth joined since zone timezone "
    "sentiment polarity label type category entities hashtags mentions urls",
    "": "the of de del da di du la and is str utc gmt iso unix epoch millis ms local raw original given "
    "code verified value up data node source attributes dates unit public metrics の 的",
}
_MEANINGS = {fold(word): meaning for meaning, words in _WORDS.items() for word in words.split()}
_KNOWN = re.compile("|".join(sorted(map(re.escape, _MEANINGS), key=len, reverse=True)))
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_GAPS = re.compile(r"[\x00-@\[-`{-\x7f、。【】]+")
_LONGEST_NAME = 100


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`TweetDate`, `tweet_date` and `tweetdate` are all ("tweet", "date")."""
    words = []
    name = re.sub("^note_(?:tweet|post)", "full", name)  # X's name for a long text
    for word in filter(None, _GAPS.split(fold(_CAPITAL.sub(" ", name[:_LONGEST_NAME])))):
        parts = _KNOWN.findall(word)
        is_compound = "".join(parts) == word and sum(len(part) < 4 for part in parts) < 2
        if is_compound:
            words += parts
        else:  # Thai, Chinese and Japanese have no spaces, so a known word may be anywhere
            words += [*parts, *_KNOWN.sub(" ", word).split()] if word[0] >= "\u0e00" else [word]
    return tuple(words)


def meaning_of(name: str) -> Meaning:
    """The meanings of its words, with "?" for any that is unknown."""
    return frozenset(_MEANINGS.get(word, "?") for word in words_of(name)) - {""}


def kinds_of_post(name: str) -> set[str]:
    return {word.removesuffix("s") for word in words_of(name) if _MEANINGS.get(word) == "post"}


def _patterns(*ranks: str) -> list[list[tuple[Meaning, Meaning]]]:
    """Each is "required / optional", with "|" between the alternatives of one rank."""
    return [
        [
            (frozenset(required.split()), frozenset(f"{required} {optional}".split()))
            for required, _, optional in (each.partition("/") for each in rank.split("|"))
        ]
        for rank in ranks
    ]


_ABOUT = "person business product brand"
_RANKS = {  # best first
    "text": _patterns(
        "full text / post | full post / body",
        f"text / post body {_ABOUT} | post body / {_ABOUT} | post description",
        f"post / {_ABOUT} | body / full",
        f"text / post body ? {_ABOUT} | post / body ? {_ABOUT} | body / ?",
        "derived text / post body | derived post | derived body | description",
    ),
    "title": _patterns("post title / person text", "title / text"),
    "id": _patterns("post id", "document id | id"),
    "created_at": _patterns(
        "post time / published | published / time post",
        "time",
        "time / post published ? text body rating",
        "later / time post published ?",
    ),
    "entity": _patterns(
        "entity / name",
        "brand / name product",
        "business / name title product",
        "product / name title",
        "business id / name | product id / name",
    ),
    "author": _patterns(
        "handle / person name post",
        "person / name post full title",
        "person id / post",
    ),
    "rating": _patterns(
        "post rating / score person",
        "rating / score person",
        "score / post person",
        "post / person",  # German "Bewertung"
        "rating / score post person product business ?",
    ),
    "lang": _patterns("lang / post person text", "lang / post ?"),
    "url": _patterns("post url", "url"),
    "repost": _patterns("repost"),
    "reach": _patterns("likes / count post", "score", "repost count"),
}


def rank_of(field: str, name: str) -> int | None:
    """How well the name suits the field: 0 is best, and None is not at all."""
    meaning = meaning_of(name)
    for rank, choices in enumerate(_RANKS.get(field, ())):
        if any(required <= meaning <= allowed for required, allowed in choices):
            return rank
    return None
