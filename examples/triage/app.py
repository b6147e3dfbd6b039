"""Sort a customer's tweet to an airline: first sum it up, then label it.

Usage: echo "@united my bag is lost again" | python app.py
"""

import sys

from openai import OpenAI

MODEL = "smollm2-360m"
LABELS = ("negative", "neutral", "positive")

SUMMARISE = """You work in the social media team of an airline. Say in one short sentence what the customer wants to tell us.

Tweet: {tweet}"""

CLASSIFY = """You work in the social media team of an airline. Decide whether the sentiment of the customer is negative, neutral or positive. Answer with one word.

Summary: {summary}"""

client = OpenAI()


def ask(prompt, max_tokens):
    reply = client.chat.completions.create(
        model=MODEL, messages=[{"role": "user", "content": prompt}], temperature=0, max_tokens=max_tokens
    )
    return reply.choices[0].message.content.strip()


def triage(tweet):
    summary = ask(SUMMARISE.format(tweet=tweet), max_tokens=12)
    answer = ask(CLASSIFY.format(summary=summary), max_tokens=3).lower()
    return next((label for label in LABELS if label in answer), "neutral")


if __name__ == "__main__":
    print(triage(sys.stdin.read().strip()))

# ruff: noqa: E501
