"""Programs with one small fault, to see that none ends in a traceback."""

import random
import re


def mutated(text, seed):
    """`text` with a line or a token dropped, repeated, moved or exchanged for another."""
    chooser = random.Random(seed)
    pattern = r".*\n" if seed % 4 == 0 else r"\s*[%!@]?[\w.]+|\s*\S"
    pieces = re.findall(pattern, text[text.index("\n!") + 1 :] if text[0] == "/" else text)
    here = chooser.randrange(len(pieces))
    alike = [piece for piece in pieces if piece.strip()[:1] == pieces[here].strip()[:1]]
    odd = [" -1", " 0", " 7", " f64", " i1", " index", " _", " ?", " 1.0e99"]
    choices = ["", pieces[here] * 2, *map(chooser.choice, (pieces, alike, alike, odd))]
    pieces[here] = chooser.choice(choices)
    return "".join(pieces)
