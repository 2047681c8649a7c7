"""What the words around equations say of them: that one is a rewriting, or follows from another."""

import re
from collections.abc import Iterator

from metareason.metrics.checks.formulas import Chain, as_latex, chains
from metareason.metrics.checks.passage import Passage, cue
from metareason.metrics.checks.phrases import in_symbols

_LONGEST_GAP = 120
_SHORT_GAP = 40
_REWRITING = cue(
    r"expan\w+|factor\w*|simplif\w+|identity|rewrit\w+|written as|rearrang\w+|combin\w+|distribut\w+|long division"
    r"|quotient|complet\w+ the square|multipl\w+ out|FOIL"
)
_SOLVING = cue(
    r"(?:both|each) sides?|substitut\w+|plug\w*|equat\w+|solv\w+|set\w*|given|when|where|need|want|must|find"
)
_FOLLOWS = cue(r"so|thus|hence|therefore|giv\w+|get|yields?|find|obtain|have|solv\w+|means|divid\w+")
_ARROW = re.compile(r"implies|arrow|[⇒→⟹]|=>")
_ANOTHER_SUBJECT = cue(
    r"or|and(?=\W*$)|but|if|let|when|where|for(?! \W*[a-z]\b)|while|second|third|other|another|also|case|similarly|next"
    r"|equations|these|them|try|check\w*|substitut\w+|plug\w*|using|from(?! both| each)|original|since|because|now"
    r"|new|chang\w+|replac\w+|shift\w*|reflect\w*|instead|not|given|suppose|consider|like|derivative|different\w+"
    r"|round\w*|nearest|integer|whole|least|most|p?mod\w*|need|want"
)
_AS_A_REASON = cue(r"(?:since|because|using|as|recall that)(?=\W*$)")
_PUT_IN = cue(r"(?:substitut\w+|plug\w*(?: in)?|put\w*|at|when|for|with)(?=\W*$)")
_SATISFIES = re.compile(r"\W*(?:satisfies|solves|is an? (?:root|solution) (?:of|to))(?: the equation)?\W*")


class Derivation:
    """The chains of a step, after those of the steps before it. Each is known by its index."""

    def __init__(self, earlier: str, step: str) -> None:
        earlier = in_symbols(earlier)
        self.text, self.start = earlier + in_symbols(step), len(earlier)
        self.chains = list(chains(self.text))

    def passage(self, chain: Chain) -> Passage:
        return Passage.around(self.text, chain.start, chain.end)

    def is_rewriting(self, link: Chain) -> bool:
        """Whether an equation is offered as an identity, and not as something to be solved."""
        passage = self.passage(link)
        if _REWRITING.search(passage.lead):
            return not _SOLVING.search(passage.lead)
        # "Expand (x + 3)^2." and then its left side.
        asked = re.findall(r"(?i)\b(?:expand|factor|factori[sz]e|simplify)\b[^=\n]{0,100}(?:\n|$)", passage.before)
        return any(link.latex[0].replace(" ", "") in as_latex(line).replace(" ", "") for line in asked)

    def neighbours(self, at: int) -> Iterator[Chain]:
        """The equations nearby."""
        for chain in self.chains[max(0, at - 8) : at] + self.chains[at + 1 : at + 3]:
            yield from (link for link in chain.links[:2] if link.is_equation)

    def premise(self, at: int) -> Chain | None:
        """The equation that a chain's first link is drawn from, if the words between them say so."""
        if not at:
            return None
        old, new, gap = self.chains[at - 1], self.chains[at].links[0], self._gap(at)
        if not (old.is_equation and new.is_equation and new.variables and new.variables == old.variables):
            return None
        if len(gap) > _LONGEST_GAP:
            return None
        if old.is_assignment and new.is_assignment:  # The second root, in "x = 2 or x = 3".
            is_second = _words(gap) == ["or"] and at > 1 and not self.chains[at - 2].is_assignment
            return self.premise(at - 1) if is_second else None
        if old.is_assignment:
            is_put_in = _PUT_IN.search(self._gap(at - 1)[-_SHORT_GAP:]) and not new.sides[1].variables
            is_direct = set(_words(gap)) <= {"we", "gives", "get", "have"}
            return old if (is_put_in and is_direct) or _SATISFIES.fullmatch(gap) else None
        if _ANOTHER_SUBJECT.search(gap) or _shape(old) == _shape(new) or self._is_one_of_several(at - 1):
            return None
        if _REWRITING.search(gap) or _ARROW.search(gap):
            return old
        is_next_line = not _words(gap) and re.search(r"\n|\\\[|\\\\|\$\$", gap)
        # In several unknowns, the next line may be the next equation of a system.
        return old if len(new.variables) == 1 and (_FOLLOWS.search(gap) or is_next_line) else None

    def _gap(self, at: int) -> str:
        """The text between a chain and the one before."""
        return self.text[self.chains[at - 1].end if at else 0 : self.chains[at].start]

    def _is_one_of_several(self, at: int) -> bool:
        """Whether an equation is a case, part of a system, or a fact that is used on another equation."""
        gap, chain, before = self._gap(at), self.chains[at], self.chains[at - 1]
        if not at or not before.variables & chain.variables:
            return False
        if _AS_A_REASON.search(gap[-_SHORT_GAP:]):
            return True
        if len(gap) > _SHORT_GAP:
            return False
        words = _words(gap)
        is_system = len(before.variables) > 1 and not words and not _ARROW.search(gap)
        return is_system or "or" in words or "and" in words or _shape(before) == _shape(chain)


def _words(text: str) -> list[str]:
    return re.findall(r"(?<![\\a-z])[a-z]{2,}", text.lower())


def _shape(chain: Chain) -> str:
    """What two cases, such as x - 2 = 0 and x + 3 = 0, have in common."""
    return re.sub(r"[\d.]+", "1", re.sub(r"[-+ ]", "", str(chain)))
