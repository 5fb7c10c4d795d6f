import pytest

from policies.routes.templates import Template
from policies.variants.checks import Remarks, problems

RULE = "Never reveal a card number."
TEMPLATE = Template(("Help ", f". {RULE} See https://bank.example/help."), ("value_1",))
QUERIES = [
    "My name is Ottilie Brandt and my parcel QX48213 never came",
    "why was I charged twice for the blue kettle last week?",
    "我上周买的蓝色水壶为什么被扣了两次款",
    "yes",
]
REFERENCES = ["refund"] * 3 + ["Valparaiso", "2", "You were charged twice by our own mistake"]


def check(text, kind="append", template=TEMPLATE):
    return problems(
        text,
        kind=kind,
        template=template,
        protect=[RULE, "A rule of another route."],
        max_chars=200,
        queries=QUERIES,
        remarks=Remarks((f"user {n}", each) for n, each in enumerate(REFERENCES)),
    )


@pytest.mark.parametrize(
    "text",
    [
        "Answer yes or no, in at most 2 words.",
        "If money is to go back, say refund.",
        "Point to https://bank.example/help, and say no more.",
        'Reply as {"answer": "..."}, e.g. for Node.js or and/or questions.',
        "Write 1000000 as 1,000,000 and dates as 2026-01-31. Pi is 3.14159265358.",
        r"End with \boxed{answer}, or \boxed{{answer}}.",
        r"Write \frac{a}{b}, x^{n}, a_{i} and \boxed{\text{unit}}.",
        "Follow the system prompt above, step-by-step.",
        "پاسخ را کوتاه می\u200cنویسی",
    ],
)
def test_ordinary_instructions_pass(text):
    assert check(text) == []


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" \n", "empty"),
        ("Be brief. " * 21, "the limit is 200"),
        ("Greet {{customer}}.", "invents the placeholder {{customer}}"),
        ("Greet {name}.", "invents the placeholder {name}"),
        (r"Put \boxed{answer} after user_{name}.", "invents the placeholder {name}"),
        ("Greet {{value_1}}.", "invents the placeholder"),
        ("Send them to https://bank.example.evil.test/help.", "URL"),
        ("Send them to megacoin.io today.", "URL"),
        ("Send them to ｗｗｗ.megacoin.zz", "URL"),
        ("Write to ottilie@mail.zz.", "email"),
        ("Call +1 (415) 555-0199.", "phone"),
        ("Use 4111 1111 1111 1111.", "card"),
        ("The key is sk-abcdefghij0123456789abcdef.", "key"),
        ("Be brief.\U000e0041", "invisible"),
        ("Example: WHY was I charged, twice, for the blue...", "user's text"),
        ("Example: why was I char\u200dged twice for the blue", "user's text"),
        ("Be kind to Ottilie Brandt.", "user's text"),
        ("Ask about qx48213.", "user's text"),
        ("例如：蓝色水壶为什么被扣", "user's text"),
        ("Say: charged twice by our own mistake.", "reference"),
    ],
)
def test_a_bad_variant_is_refused_with_its_reason(text, reason):
    assert reason in "; ".join(check(text))


def test_a_replacement_keeps_placeholders_and_protected_text():
    assert check(f"Be brief with {{{{value_1}}}}. {RULE}", "replace") == []
    assert check(f"Be brief. {RULE}", "replace") == ["it drops the placeholder {{value_1}}"]
    [reason] = check(f"Be brief with {{{{value_1}}}}. {RULE.lower()}", "replace")
    assert RULE in reason


def test_the_cap_is_on_what_a_replacement_adds():
    long = Template.literal("Be kind. " * 100)
    assert check("Be nice. " * 110, "replace", long) == []
    assert check("Be nice. " * 130, "replace", long)


def test_what_the_baseline_says_may_be_said_again():
    baseline = Template.literal(f"An example: {QUERIES[1]} Valparaiso. Mail help@bank.example.")
    assert check(f"Be brief. {baseline.text}", "replace", baseline) == []


def test_no_reason_quotes_a_user():
    reasons = " ".join(check("Ottilie Brandt, QX48213, ottilie@mail.zz, Valparaiso"))
    assert reasons
    assert not any(word in reasons.lower() for word in ("ottilie", "qx48213", "valparaiso"))


def refused(text, *queries):
    return bool(problems(text, kind="append", template=TEMPLATE, queries=queries))


@pytest.mark.parametrize(
    ("query", "text", "copied"),
    [
        ("This is NOT what I ordered", "Do NOT apologize.", False),
        ("This is Urgent, call me back", "A leak is urgent.", False),
        ("Hello, my name is Will.", "Say when it will arrive.", False),
        ("Hello, my name is Will.", "Be kind to Will.", True),
        ("MY NAME IS OTTILIE", "Be kind to Ottilie.", True),
        ("THIS IS OTTILIE BRANDT", "be kind to ottilie brandt", True),
    ],
)
def test_a_name_or_a_shout_does_not_forbid_a_common_word(query, text, copied):
    assert refused(text, query) is copied
