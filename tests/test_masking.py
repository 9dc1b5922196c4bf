import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.masking import mask

PERSONAL = [
    "ann.o'neil+x@mail.example.co.uk", "josé@correo.es", "иван@почта.рф", "+1 (415) 555-0132",
    "(415) 555-0132",
    "415.555.0132", "4155550132", "555-0132", "+49 30 901820", "030/90182-0", "06 12 34 56 78", "612 345 678",
    "+7 912 345-67-89", "8 (912) 345-67-89", "13800138000", "090-1234-5678", "０９０－１２３４－５６７８",
    "٠٥٠١٢٣٤٥٦٧", "9123 4567", "+91 98765 43210", "(11) 91234-5678", "1-800-433-7300", "06.12.34.56.78",
    "4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "3782 822463 10005",
    "4111 1111 1111 1111 12/29",
]  # fmt: skip
HARMLESS = [
    "@united", "@user1234567890", "me@home", "flight UA1234", "version 5.2.1", "10.15.7.1", "$1,299.99",
    "1.000.000.000", "12 500 000", "2027-01-02", "2027-01-02 10:30:00", "02/01/2027 10:30", "2019-2024",
    "2019 2020 2021", "1500-2000", "3.14159265", "#1234567890", "112-1234567-1234567", "12345678",
    "https://x.com/a/status/570306133677760513", "1 2 3 4 5 6 7 8 9 10", "20270102",
]  # fmt: skip
FRAMES = ["{}", "Reach me at {}, please.", "请联系{}谢谢", "tel:{}\n"]


@pytest.mark.parametrize("frame", FRAMES)
def test_contact_details_and_cards_are_hidden_and_nothing_else(frame):
    assert [mask(frame.format(each)) for each in PERSONAL] == [
        frame.format("*" * len(each)) for each in PERSONAL
    ]
    assert [mask(frame.format(each)) for each in HARMLESS] == [frame.format(each) for each in HARMLESS]


@given(st.lists(st.sampled_from([*PERSONAL, *HARMLESS, " ", "-", "@"]) | st.text(max_size=3)).map("".join))
def test_spans_hold(text):
    assert all(after in (before, "*") for before, after in zip(text, mask(text), strict=True))
