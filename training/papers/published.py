"""The figures in Tables 1 and 2 of the INSIGHT-1 paper."""

from typing import NamedTuple


class Figures(NamedTuple):
    aspect_f1: float
    polarity_accuracy: float


class Pair(NamedTuple):
    language: str
    subject: str  # as in the corpus's file names
    paper: Figures  # the constrained submission
    winner: Figures  # the contest's best on each task, constrained or not
    paper_pretrained: Figures | None = None  # with GloVe

    def file(self, part: str) -> str:
        return f"semeval2016/{part}/{self.subject}_{part}_{self.language}.xml"


PAIRS = (
    Pair("english", "restaurants", Figures(58.303, 80.210), Figures(73.031, 88.126), Figures(68.108, 82.072)),
    Pair("spanish", "restaurants", Figures(61.370, 79.571), Figures(70.588, 83.582)),
    Pair("french", "restaurants", Figures(53.592, 73.166), Figures(61.207, 78.826)),
    Pair("russian", "restaurants", Figures(62.802, 75.077), Figures(64.825, 77.923)),
    Pair("dutch", "restaurants", Figures(56.000, 75.041), Figures(60.153, 77.814)),
    Pair("turkish", "restaurants", Figures(49.123, 74.214), Figures(61.029, 84.277)),
    Pair("arabic", "hotels", Figures(52.114, 82.719), Figures(52.114, 82.719)),
    Pair("english", "laptops", Figures(41.458, 74.282), Figures(51.937, 82.772), Figures(45.863, 78.402)),
    Pair("dutch", "mobilephones", Figures(45.551, 83.333), Figures(45.551, 83.333)),
    Pair("chinese", "digitalcameras", Figures(25.581, 78.170), Figures(36.345, 80.457)),
    Pair("chinese", "mobilephones", Figures(16.286, 72.401), Figures(22.548, 73.346)),
)
