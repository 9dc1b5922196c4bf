"""The aspects that fit any brand, and how the corpora's own labels map onto them."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache

from absa_nn.results import GENERAL
from training.documents import Document, Passage

OVERALL = "OVERALL#GENERAL"

# The first pattern found in a corpus's label gives its general aspect.
_RULES = {
    "PRICE#GENERAL": r"PRICE|SHIPPING FEE|GIVEAWAYS",
    "DELIVERY#GENERAL": r"^(SHIPPING|SHIPMENT|LOGISTICS|PRODUCT PACKAGING)#|#SHIPPING|AVAILABILITY|INVENTORY",
    "SERVICE#GENERAL": r"(SERVICE|SUPPORT|WARRANTY)#",
    "PLACE#GENERAL": r"^(AMBIENCE|LOCATION|FACILITIES|ROOMS|ROOMS_AMENITIES)#|^HOTEL#(CLEAN|COMFORT|DESIGN)",
    "USABILITY#GENERAL": r"USABILITY|^EASE OF USE",
    "PERFORMANCE#GENERAL": r"PERFORMANCE|CONNECT|^(BATTERY|CPU|SIGNAL|SYSTEM)",
    "DESIGN#GENERAL": r"DESIGN|PORTABILITY|STYLE_OPTIONS|SIZE|^PRODUCT (ACCESSORIES|CONFIGURATION)",
    "RELIABILITY#GENERAL": r"^(LAPTOP|PHONE|HARDWARE|HARD_DISC|MOTHERBOARD|POWER_SUPPLY|PORTS)#QUALITY",
    OVERALL: r"^(RESTAURANT|HOTEL|LAPTOP|PHONE|CAMERA|COMPANY|FOOD)#(GENERAL|MISC|RECOMM)|^OVERALL|^BUYER",
    "QUALITY#GENERAL": r"",
}

GENERAL_ASPECTS = tuple(_RULES)

AIRLINE_REASONS = {
    "Customer Service Issue": "SERVICE#GENERAL",
    "Flight Attendant Complaints": "SERVICE#GENERAL",
    "longlines": "SERVICE#GENERAL",
    "Late Flight": "RELIABILITY#GENERAL",
    "Cancelled Flight": "RELIABILITY#GENERAL",
    "Lost Luggage": "DELIVERY#GENERAL",
    "Damaged Luggage": "DELIVERY#GENERAL",
    "Bad Flight": "QUALITY#GENERAL",
    "Flight Booking Problems": "USABILITY#GENERAL",
    "Can't Tell": OVERALL,
}


@cache
def general_aspect(aspect: str) -> str:
    return next(general for general, pattern in _RULES.items() if re.search(pattern, aspect))


def with_general(document: Document, domain: str, already_general: Collection[str] = ()) -> Document:
    """The document, with its labels in `domain` given as general ones too."""

    def mapped(passage: Passage) -> Passage:
        if domain not in passage.aspects:
            return passage
        labels = [
            label if label.aspect in already_general else label._replace(aspect=general_aspect(label.aspect))
            for label in passage.aspects[domain]
        ]
        return replace(passage, aspects=passage.aspects | {GENERAL: labels})

    return replace(document, passages=tuple(map(mapped, document.passages)))
