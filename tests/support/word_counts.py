"""Counts the words in an email, independently of the product's own word counting."""


def count_email_words(subject, body):
    lines = [subject, *body.splitlines()]
    return sum(len(line.split()) for line in lines if not line.startswith("  "))


def extract_opening_words(body):
    """Return the words of `body` up to the end of the first remedy's title."""
    lines = body.splitlines()
    heading_index = next(index for index, line in enumerate(lines) if line.startswith("DO THIS"))
    return " ".join(lines[: heading_index + 2]).split()
