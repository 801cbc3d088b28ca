"""Generates card numbers and long ids, independently of the code under test."""

import random


def append_check_digit(digits):
    total = sum(
        sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(digits[::-1])
    )
    return digits + str(-total % 10)


def generate_ids(count, prefix="4", length=16, seed=0):
    generator = random.Random(seed)
    return [
        prefix + "".join(generator.choices("0123456789", k=length - len(prefix)))
        for _ in range(count)
    ]


def generate_card_numbers(count, prefix="4", length=16):
    return [append_check_digit(digits) for digits in generate_ids(count, prefix, length - 1)]
