"""The marked places of the pages: `<!--=NAME-->` before a figure, and `<!--/-->` after it.

A figure is text, or it is the truth of the sentence that stands in its place.
"""

import re
from collections import defaultdict
from functools import cache, partial

PLACE = re.compile(r"(<!--=([\w.-]+)-->)(.*?)(<!--/-->)", re.DOTALL)


class Lacking(Exception):
    """Its message is the reason that a figure cannot be made."""


def fill(pages, figures, sources):
    """Returns the figures that were left, by the reason, and the sentences that are untrue."""
    left, untrue = defaultdict(dict), []
    value_of = cache(lambda name: figures[name](sources))

    def filled(page, place):
        opening, name, old, closing = place.groups()
        try:
            value = value_of(name)
        except Lacking as reason:
            left[str(reason)][name] = None
            return place[0]
        if isinstance(value, str):
            return opening + (f"\n\n{value}\n\n" if "\n" in value else value) + closing
        if not value:
            untrue.append(f"{page.name}: {' '.join(old.split())}")
        return place[0]

    texts = {page: PLACE.sub(partial(filled, page), page.read_text("utf-8")) for page in pages}
    for page, text in texts.items():
        page.write_text(text, "utf-8")
    return left, untrue


def markdown(header, rows, text_columns=1):
    rule = ["---" if at < text_columns else "--:" for at in range(len(header))]
    head, *body = (f"| {' | '.join(map(str, row))} |" for row in [header, *rows])
    return "\n".join([head, f"|{'|'.join(rule)}|", *body])


def signed(number, digits):
    return f"{number:z.{digits}f}".replace("-", "−")
