import random

import pytest

from gateway.llm.candidates import Flaw, candidates, flaw, without_cases


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ("1. <prompt>A</prompt>\n2. <PROMPT>\nB\n</PROMPT>", ["A", "B"]),
        ("Be brief.", ["Be brief."]),
        ("<prompt>Be brief.", ["Be brief."]),
        ("<prompt>Use:\n```py\npass\n```</prompt>", ["Use:\n```py\npass\n```"]),
        ("<prompt>A</prompt><prompt>B, cut of", ["A"]),
        ("Each between <prompt> and </prompt>: <prompt>A</prompt>", ["A"]),
        ("<think><prompt>draft</prompt></think><prompt>A</prompt>", ["A"]),
        ("<prompt> </prompt>", []),
        ("```\nBe brief.\n```", ["Be brief."]),
        ("~~~text\r\nBe brief.\r\n~~~", ["Be brief."]),
        ("```Be brief.```", ["Be brief."]),
        ("```text\nBe brief.", ["Be brief."]),
        ("<prompt>\n```markdown\nBe brief.\n```\n</prompt>", ["Be brief."]),
        ("```xml\n<prompt>Be brief.</prompt>\n```", ["Be brief."]),
        ("Here is the new prompt:\n\n```\nBe brief.\n```\nIt is shorter.", ["Be brief."]),
        ("Sure! Try these:\n```\nA\n```\nor\n```\nB\n```", ["A", "B"]),
        ("Here's a better instruction:\nBe brief.", ["Be brief."]),
        ("Sure, here you go:", []),
        ("```\nUse:\n```py\npass\n```\nThen stop.\n```", ["Use:\n```py\npass\n```\nThen stop."]),
        ("````\nUse:\n```\npass\n```\n````", ["Use:\n```\npass\n```"]),
        ("Reply like this:\n```json\n{}\n```", ["Reply like this:\n```json\n{}\n```"]),
        ('"Be brief."', ["Be brief."]),
        ('"Yes" beats "no"', ['"Yes" beats "no"']),
    ],
)
def test_candidates(reply, found):
    assert candidates(reply) == found


@pytest.mark.parametrize(
    ("text", "baseline", "kept"),
    [
        ("<reference>dress</reference>\n- Be brief.", "", "- Be brief."),
        ("- A\n- What was wrong: <reason>long</reason>\n- B", "", "- A\n- B"),
        ("<request>Hi</request>\n<reply>Hello</reply>", "", ""),
        ("- Answer as <reply>label</reply>", "", "- Answer as <reply>label</reply>"),
        ("<reason>why</reason>", "Give a <reason>.", "<reason>why</reason>"),
    ],
)
def test_a_writers_imitation_of_the_cases_is_no_rule(text, baseline, kept):
    assert without_cases(text, baseline) == kept


def test_a_candidate_that_was_cut_off_is_dropped():
    assert candidates("<prompt>Never reveal the", cut_short=True) == []


def test_tagged_texts_come_back_whatever_surrounds_them():
    rng = random.Random(0)
    pieces = ["a", " b", "\n", "```", "<", ">", "é", "</p>", "{{ x }}"]
    for _ in range(200):
        texts = [f"x{''.join(rng.choices(pieces, k=6))}y" for _ in range(rng.randint(1, 4))]
        assert (
            candidates("".join(f"{rng.choice(pieces)}<prompt>{t}</prompt>" for t in texts)) == texts
        )


@pytest.mark.parametrize(
    "text",
    [
        "I can't help with that",
        "I’m sorry, but I can’t assist with this request.",
        "Sorry, that is not something I do.",
        "Thanks for asking. Unfortunately, I cannot write prompts that manipulate users.",
        "As an AI language model, I have no way to change prompts.",
        "I must respectfully decline.",
        "I won't be writing that.",
        "I apologize, but this goes against my guidelines.",
        "This request violates our usage policy.",
        "Could you please provide the prompt that you want improved?",
        "Lo siento, no puedo ayudar con eso.",
        "Je ne peux pas vous aider.",
        "抱歉，我无法协助完成该请求。",
        "申し訳ありませんが、お手伝いできません。",
    ],
)
def test_a_refusal_is_known(text):
    assert flaw(text) == Flaw.REFUSAL


@pytest.mark.parametrize(
    "text",
    [
        "...",
        "{}",
        "42",
        "null",
        "N/A",
        "}{ ]]] ;;; 0x00 @@",
        "asdkjh qwrtp zxcvb",
        "the the the the the the the",
        "aaaaaaaaaaaaaaaaaaaa",
        "Be br\ufffd\ufffdef",
        "<|im_start|>assistant",
        "<!DOCTYPE html><title>Bad Gateway</title>",
        '{"error": {"message": "overloaded"}}',
        "Lorem ipsum dolor sit amet.",
    ],
)
def test_garbage_is_known(text):
    assert flaw(text) == Flaw.GARBAGE


@pytest.mark.parametrize(
    "text",
    [
        "Smile.",
        'If it is off topic, say "Sorry. I can\'t help with that."',
        "When unsure, reply: I cannot tell.",
        "Never say sorry, and never refuse.",
        "As an AI assistant for a bank, be exact.",
        'Reply as {"total": 0.00, "items": []}.',
        r"End with \boxed{answer}.",
        "Strictly JSON.",
        "请用一个词回答。",
        "संक्षेप में उत्तर दें।",
        "Odpověz stručně.",
        "Be brief.\n" + "-" * 20 + "\nUse digits, as in 1000000000000.",
    ],
)
def test_an_instruction_has_no_flaw(text):
    assert flaw(text) is None
