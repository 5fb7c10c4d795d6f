import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reward.picking import labels, pick
from reward.records import field_matches
from reward.scorers import REFERENCE_SCORERS, any_of, choice, exact, fields, number
from reward.triplets import Triplet, is_test_query


@pytest.mark.parametrize(
    ("scorer", "reply", "reference", "score"),
    [
        ("exact", " **New  York.**\n", "new york", 1),
        ("exact", "e-mail", "Email", 1),
        ("exact", "$1,200.", "1200", 1),
        ("exact", "A-12", "a12", 1),
        ("exact", "1.5", "15", 0),
        ("exact", "-3", "3", 0),
        ("exact", "C++", "C", 0),
        ("exact", "It is Paris", "Paris", 0),
        ("exact", "", "?", 0),
        ("f1", "the red red box", "red box", 2 / 3),
        ("f1", "", "box", 0),
        ("contains", "It goes to New York, I think.", "new york", 1),
        ("contains", "I do not know", "no", 0),
        ("contains", "There are 120", "12", 0),
        ("contains", "答案是北京。", "北京", 1),
        ("contains", "anything", "", 0),
        ("number", "3 + 4 makes 7.", "7", 1),
        ("number", "7, or rather 8", "7", 0),
        ("number", "It costs $1,234.50", "#### 1234.5", 1),
        ("number", "It fell to \N{MINUS SIGN}4", "-4", 1),
        ("number", "pages 3-4", "4", 1),
        ("number", ".5", "0.5", 1),
        ("number", "None are left.", "none", 1),
        ("exact", "Christiania", any_of(["Oslo", "Christiania"]), 1),
        ("exact", "Oslo Christiania", any_of(["Oslo", "Christiania"]), 0),
        ("number", "About 7", any_of(["7", "8"]), 1),
        ("contains", "> )", "> ]", 0),
        ("contains", "Yes 👍", "👍", 1),
        ("f1", "> )", "> ]", 0),
        ("contains", "เมืองหลวงคือกรุงเทพมหานครครับ", "กรุงเทพ", 1),
        ("contains", "เมืองหลวงคือเชียงใหม่", "กรุงเทพ", 0),
        ("contains", "ไม่ใช่", "ไม", 0),
        ("contains", "ນະຄອນຫຼວງແມ່ນວຽງຈັນ", "ວຽງຈັນ", 1),
        ("contains", "រាជធានីគឺភ្នំពេញ។", "ភ្នំពេញ", 1),
        ("contains", "မြို့တော်သည်နေပြည်တော်ဖြစ်သည်", "နေပြည်တော်", 1),
        ("contains", "ใช้Pythonครับ", "python", 1),
        ("contains", "भारतीय", "भारत", 0),
        ("contains", "I write C#.", "C", 0),
        ("contains", "I write C#.", "c#", 1),
        ("contains", "Add 1/2 cup", "2", 0),
        ("contains", "Step 1: 42", "42", 1),
        ("contains", "It is 50%.", "50", 1),
        ("f1", "คือกรุงเทพ", "กรุงเทพ", 10 / 12),
        ("f1", "1, 2, 3", "4, 5, 6", 0),
    ],
)
def test_scores(scorer, reply, reference, score):
    assert REFERENCE_SCORERS[scorer](reply, reference) == pytest.approx(score)


@pytest.mark.parametrize(
    "pair",
    [
        *("1/2|12", "3-4|34", "1,5|15", "1 5|15", "3-4|3/4", "1:30|130", "2*3|23", "2^3|23"),
        *("2²|22", "1½|11/2", "1.2.3|1.23", "0,125|125", "5%|5", "-$5|$5", "-x|x", "x != 1|x = 1"),
        *("C#|C", "F#|F", "A-|A", "A-|A+", "A*|A", "**B-**|B", "AB-|AB"),
        *("> ]|> )", "] >|> ]", "[]|{}", "<()>|<[]>", "=|!=", "-.|-", ".- -|. --", "[0,1)|(0,1]"),
    ],
)
def test_punctuation_that_means_something_counts(pair):
    one, other = pair.split("|")
    assert exact(one, other) == exact(other, one) == 0


@pytest.mark.parametrize(
    "pair",
    [
        *("Paris.|paris", "**A**|a", "*A*|A", "A)|A", "- Paris|Paris", "# Paris|Paris", "C#.|c#"),
        *("3 – 4|3-4", "(3, 4)|(3,4)", "1,2,3|1, 2, 3", "½|1/2", "-$40|-40", "๔๒|42", "m²|m2"),
        *("card_arrival|Card arrival", "don’t|don't", "`42`|42", "A−|a-", "50 %|50%"),
        *("] ) >|])>", "`} ]`|} ]", "**>**|>", "✓.|✓", "(3)|3"),
    ],
)
def test_other_punctuation_does_not(pair):
    assert exact(*pair.split("|")) == 1


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(text, -40) for text in ("-$40", "$-40", "−€40", "–40", r"-\$40", "温度是-40")],
        *[(text, 40) for text in ("- 40", "$30-$40", "30%-40%", "A-40", "40 cm²", "٤٠", "1,2,40")],
        *[
            (text, 12500)
            for text in (r"12{,}500", r"12\,500", r"12,\!500", "12\u202f500", "12'500")
        ],
        *[(text, 12500) for text in ("1.25e4", r"1.25 \times 10^{4}", "1.25×10⁴", "12.500,00")],
        *[(text, 0.75) for text in ("3/4", "3 / 4", "¾", r"\frac{3}{4}", r"\dfrac34", "0,75")],
        *[(text, 1.5) for text in ("1 1/2", "1½", r"1\frac{1}{2}", "1,5")],
        (r"\boxed{12{,}500}", 12500),
        (r"So \boxed{-\frac{1}{2}}, in 3 steps", -0.5),
        ("1,23,456", 123456),
        ("1.234.567", 1234567),
        ("0,125", 0.125),
        ("2^10", 1024),
        ("(3,4)", 4),
    ],
)
def test_a_number_is_read_as_it_was_meant(text, value):
    assert number(text, str(value)) == 1
    assert number(text, str(-value)) == 0


@pytest.mark.parametrize("pair", ["3/4|1/4", "3/4|4", "1:30|2:30", "1/2/2024|3/2/2024", "1/0|2/0"])
def test_numbers_that_only_end_alike_differ(pair):
    one, other = pair.split("|")
    assert (number(one, other), number(one, one)) == (0, 1)


@pytest.mark.parametrize("scorer", REFERENCE_SCORERS.values())
@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("<think>41? No.</think>\n\n42", 1),
        ("41? No.</think>42", 1),
        ("<|channel>thought\n41? No.<channel|>42", 1),
        ("<|channel>thought\nIt may be 42", 0),
        ("[THINK]41[/THINK]42", 1),
        ("<think>40</think><think>41</think>42<think>43</think>", 1),
        ("<think>42</think>41", 0),
        ("<think>It may be 42", 0),
    ],
)
def test_only_the_answer_is_scored(scorer, reply, score):
    assert scorer(reply, "42") == score


ORDER = {"id": "007", "total": 12.5, "paid": True, "to": {"mail": "a.b@x.org"}, "tags": ["a", "b"]}


@pytest.mark.parametrize(
    ("changes", "wrong"),
    [
        ({"extra": 1, "total": "$12.50", "paid": "true", "tags": ["B", "a"]}, []),
        ({"id": 7, "paid": 1}, ["id", "paid"]),
        ({"to": {"mail": "ab@x.org"}}, ["to.mail"]),
        ({"to": None, "tags": ["a", "b", "b"]}, ["to.mail", "tags"]),
        ({"total": [12.5], "tags": [{"a": 1}]}, ["total", "tags"]),
    ],
)
def test_fields(changes, wrong):
    reply = f"Here [1]:\n```json\n{json.dumps(ORDER | changes, indent=2)}\n```"
    matches = field_matches(reply, json.dumps(ORDER))
    assert [path for path, right in matches.items() if not right] == wrong
    assert fields(reply, json.dumps(ORDER)) == pytest.approx(1 - len(wrong) / 5)


@pytest.mark.parametrize(
    ("reply", "reference", "score"),
    [
        ("I can't tell.", '{"a": 1}', 0),
        ('{"wrapped": {"a": 1}', '{"a": 1}', 0),
        ('{"a": 1}', '{"a": 1, "b": null}', 0.5),
        ('{"a": [{"n": 1}, {"n": 3}]}', '{"a": [{"n": 1}, {"n": 2}]}', 0.5),
        ('{"a": [], "b": {}}', '{"a": [], "b": {}}', 1),
        ("[" * 100_000 + "{", '{"a": 1}', 0),
        ('{"a":' * 100_000, '{"a": 1}', 0),
    ],
    ids=range(7),
)
def test_fields_of_odd_replies(reply, reference, score):
    assert fields(reply, reference) == score


ITEMS = [{"sku": sku, "count": n} for n, sku in enumerate("abcd")]
INVENTED = [{"sku": "x", "count": 8}, {"sku": "y", "count": 9}]


@pytest.mark.parametrize("wrap", [list, lambda items: {"items": items}])
@pytest.mark.parametrize(
    ("items", "score"),
    [
        (ITEMS[::-1], 1),
        (ITEMS[1:], 3 / 4),
        (INVENTED + ITEMS, 4 / 6),
        (ITEMS + ITEMS, 1 / 2),
        ([ITEMS[3], ITEMS[2] | {"count": 7}, ITEMS[1] | {"count": 7}, ITEMS[0]], 6 / 8),
        ([], 0),
    ],
)
def test_records_are_paired_whatever_their_order(wrap, items, score):
    assert fields(json.dumps(wrap(items)), json.dumps(wrap(ITEMS))) == pytest.approx(score)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        *[(each, 1) for each in ("Urgent, billing.", "- billing\n- urgent", "[urgent; billing]")],
        *[(each, 1) for each in ('["urgent", "billing"]', '{"labels": ["urgent", "billing"]}')],
        *[(each, 0) for each in ("billing", "billing, urgent, spam", "")],
    ],
)
def test_labels_are_a_set(reply, score):
    assert fields(reply, '["billing", "urgent"]') == score


@pytest.mark.parametrize(
    ("references", "replies", "scorer"),
    [
        (["18", "$1,200.50", "2.400,50", "2.4005E+03", "-5 %"], [], "number"),
        (["007", "010"], [], "exact"),
        (['{"a": 1}', '[{"a": 2}]'], [], "fields"),
        (["Oslo", "18"], ["Rome", "18."], "exact"),
        (["Oslo", "18"], ["It goes to Rome.", "That makes $18."], "choice"),
        (["It leaves the warehouse on Friday."], ["Soon."], "f1"),
    ],
)
def test_the_scorer_that_is_picked(references, replies, scorer):
    assert pick(references, replies).scorer == scorer


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(), st.text() | st.text('0123456789.,- /:^e$*{}[]"'))
def test_any_text_scores_within_bounds_and_matches_itself(reply, reference):
    for scorer in REFERENCE_SCORERS.values():
        assert 0 <= scorer(reply, reference) <= 1
        assert scorer(reference, reference) == 1


def test_a_quarter_of_queries_are_for_testing_however_they_are_spaced():
    assert sum(is_test_query(f"query {n}") for n in range(4000)) == pytest.approx(1000, abs=90)
    assert all(is_test_query(f"q {n}") == is_test_query(f" Q  {n}") for n in range(50))


@pytest.mark.parametrize(
    ("outcome", "chances"),
    [(1.5, None), (float("nan"), None), (1, {"other": 1.0}), (1, {"p": 0.5, "other": -0.5})],
)
def test_an_impossible_triplet_is_refused(outcome, chances):
    with pytest.raises(ValueError, match="must"):
        Triplet("q", "p", outcome, chances)


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("The answer is B. A dog is a mammal.", "B", "A"),
        ("A dog is a mammal, so I pick (C).", "(C)", "(A)"),
        ("A is correct.", "a", "b"),
        ("B) Vitamin C", "B", "C"),
        ("A. Too small.\nB. Too large.\nC. It fits.\nSo C.", "C", "A"),
        ("Not A.\n**Answer:** D", "D", "A"),
        ("Yes, there is no doubt.", "yes", "no"),
        ("No. Some would say yes.", "No", "Yes"),
        ("The review is negative, not positive.", "negative", "positive"),
        ("It looks true. <answer>false</answer>", "False", "True"),
    ],
)
def test_the_picked_scorer_credits_only_the_option_that_a_reply_chooses(reply, right, wrong):
    scorer = REFERENCE_SCORERS[pick([right, wrong], [reply, reply]).scorer]
    assert (scorer(reply, right), scorer(reply, wrong)) == (1, 0)


@pytest.mark.parametrize("reply", ["It may be yes or no.", "The answer is yes or no", "Yes/no"])
def test_a_hedge_chooses_nothing(reply):
    assert not any(REFERENCE_SCORERS["choice"](reply, each) for each in ("yes", "no"))


@pytest.mark.parametrize(
    "reply",
    [
        "<answer>72</answer> It took 2 steps.",
        "#### 72\nThat settles problem 2",
        "**Final answer:** 72\n\nCheck: 70 + 2",
        "The final answer is 72. It took 2 steps.",
        "#### 2. Add them\nThat makes 72",
    ],
)
def test_a_marked_number_beats_a_later_one(reply):
    assert (number(reply, "72"), number(reply, "2")) == (1, 0)


@pytest.mark.parametrize(
    ("reply", "right", "wrong"),
    [
        ("$18 for 2 days", "18", "20"),
        ("1.\nAdd 3 and 4.\n2.\nThe total is 7.", "7", "1"),
        ("6 * 3 = 18, so she makes $18 from her 2 stalls in 7 days.", "18", "3"),
        ("She reads 100 pages in 5 hours.", "5", "20"),
        ("It is 18 (2 boxes).", "18", "9"),
        ("Adding 3 results in 7 eggs.", "7", "3"),
        ("The answer is 18. That took 2 steps.", "18", "2"),
        ("**18**\n\nEach of the 9 costs $2.", "18", "2"),
        ("It takes 120 minutes or 2 hours.", "120", "60"),
        ("About $1.2 million.", "1200000", "12"),
        ("18 apples, not 20.", "18", "20"),
        ("You have 30 days to return order #4412.", "30", "44"),
        ("It costs **$18** when you buy 2.", "18", "9"),
        ("The answer is found in 2 steps. So 9 + 9 = 18", "18", "2"),
        ("Five.", "5", "4"),
        ("There are twenty-one of them.", "21", "1"),
        ("Two thousand three hundred and five", "2305", "5"),
        ("It is minus four.", "-4", "4"),
        ("No one knows, but I'd say a hundred for each one.", "100", "1"),
        ("That makes 18, in two steps.", "18", "2"),
        ("5", "five", "four"),
    ],
)
def test_the_number_that_a_reply_concludes_with(reply, right, wrong):
    assert (number(reply, right), number(reply, wrong)) == (1, 0)


@pytest.mark.parametrize(
    "reply",
    [
        *("17, 18, 19", "It is 17, 18 or 19.", "$18 or $19", "18 days or maybe 19 days"),
        *("17 18 19", "17\n18\n19", "eighteen or nineteen", "The answer is 18 or 19."),
        *("18\n19\n20", "between 18 and 19", "eighteen and a half"),
    ],
)
def test_a_list_of_numbers_concludes_nothing(reply):
    assert {scorer(reply, each) for scorer in (number, choice) for each in ("18", "19")} == {0}


LABELS = ["billing", "card_arrival", "spam", "not spam", "yes", "退款", "配送", "C++", "C#"]


@pytest.mark.parametrize(
    ("reply", "chosen"),
    [
        ("Yes, this one is about billing.", ["billing", "yes"]),
        ("This is not billing but card arrival, I think.", ["card_arrival"]),
        ("It mentions billing. The category is **card_arrival**.", ["card_arrival"]),
        ("Billing. It only looks like spam.", ["billing"]),
        ("I think that this is not spam.", ["not spam"]),
        ("It is written in C++ throughout.", ["C++"]),
        ("这是退款问题。", ["退款"]),
        ("这是退款或配送问题。", []),
        ("It could be billing, card arrival or spam.", []),
        ("billing, card_arrival, spam", []),
        ("Category: billing, spam", []),
        ("- billing\n- card_arrival\n- spam", []),
        ("Both billing and spam apply.", []),
        ("This isn't about billing.", []),
    ],
)
def test_a_reply_is_credited_with_only_the_label_that_it_chooses(reply, chosen):
    assert [each for each in LABELS if choice(reply, each, labels(LABELS * 2))] == chosen


def test_a_year_among_short_answers_may_stand_anywhere():
    assert choice("In 1969, Apollo 11 landed.", "1969") == 1
    assert choice("3 + 4 = 7. The answer is 7.", "3") == 0


def test_a_hedge_with_one_unit_is_no_answer():
    assert number("It takes 5 days or 6.", "5") == number("It takes 5 days or 6.", "6") == 0


def test_answers_that_seldom_recur_are_not_rivals():
    cities = labels(["Oslo", "Oslo", "Bergen", "Rome", "Lima"])
    assert choice("It goes from Bergen to Oslo by train.", "Oslo", cities) == 1
    assert choice("It goes to Bergen or Oslo.", "Oslo", cities) == 0


def test_lists_are_equal_item_by_item():
    assert exact("```json\n[3,4]\n```", "[3, 4]") == exact('["A", "b"]', '["a","b"]') == 1
    assert exact("[[1], [2, 3, 4]]", "[[1, 2], [3, 4]]") == exact("[1,200]", "[1200]") == 0
