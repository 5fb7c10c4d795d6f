"""Model-written system prompts, and the variable parts that applications put in them."""

import random

BANK = """You are the support agent of a bank. Verify the customer before you discuss an account.
Never reveal a full card number. Transfers above 5000 euros need a second confirmation.
Explain fees before they are charged, and offer the cheaper option where one exists.
If the customer reports fraud, freeze the card first and ask questions afterwards.
Hand over to a person when the customer asks for one, or when a complaint concerns staff."""

CLINIC = """You are the receptionist of a dental clinic. Book, move and cancel appointments.
Never give a diagnosis. Emergencies are seen on the same morning, ahead of routine cleanings.
Remind patients to bring their insurance card, and mention the parking behind the building.
Cancellations later than noon on the day before are charged at half price.
Hand over to a person when the customer asks for one, or when a complaint concerns staff."""

NAMES = ["Ana Diaz", "Bo", "Chidi Okafor", "Émile van Dam", "Hana O'Neil", "Jun Sato", "Gus"]
WORDS = ["the", "of", "a", "river", "stone", "ledger", "rain", "is", "violet", "engine", "north"]


def prose(rng, sentences):
    def sentence():
        return " ".join(rng.choices(WORDS, k=rng.randint(6, 14))).capitalize() + "."

    return rng.choice([" ", "\n"]).join(sentence() for _ in range(sentences))


def filled(fixed, count, seed=0):
    """Prompts with a date, a name and retrieved text, each with those three parts."""
    rng = random.Random(seed)
    for _ in range(count):
        date = f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        name, found = rng.choice(NAMES), prose(rng, rng.randint(1, 30))
        prompt = f"Today is {date}. You are helping {name}.\n{fixed}\n\nContext:\n{found}"
        yield prompt, (date, name, found)
