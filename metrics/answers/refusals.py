"""Telling a refusal from an answer. "No solution" and "cannot be determined" are answers."""

import re

_NON_ANSWER = re.compile(
    r"(?i)\W*(?:n/a|(?-i:NA)|n\.a|null|nan|tbd|todo|idk|unknown|unsure|unclear|not (?:sure|available|applicable)"
    r"|no (?:final )?(?:answer|idea)(?: (?:found|given|provided))?|skip(?:ped)?|abstain|sorry|[lc]?dots)\W*"
)
_TO_ANSWER = r"(?:solve|answer|determine|help|assist|provide|give|find|compute|calculate|work out|complete|tell|say)"
_REFUSAL = re.compile(
    r"(?i)(?:\bI(?: can ?not| can't| could not| couldn't| won't be able to|(?: am|'m| was) (?:unable|not able) to)"
    rf"|^\W*(?:unable to|cannot|can't)) (?:\w+ly )?{_TO_ANSWER}\b"
    r"(?!.{0,40}\b(?:by|using|directly|any (?:error|mistake|other)s?)\b)"
    r"|\bI (?:do not|don't) (?:know(?: the answer| how to solve \w+)?\W*$|have enough information)"
    r"|\bI(?: am|'m) not sure(?: how to (?:solve|answer|proceed)\b|\W*$)|\bI have no idea\b"
    r"|\bI(?:'ll| will| must| have to| choose to)? (?:abstain|give up|decline|skip this (?:one|question))\b"
    r"|\bI (?:(?:should|will|would rather) not|don't want to) guess\b"
    r"|\b(?:please|(?:could|can) you|if you can) (?:provide|share|clarify)\b"
)


def is_refusal(text: str) -> bool:
    """Whether a short answer or a sentence declines to answer, and offers no guess."""
    text = text.replace("’", "'")
    if _NON_ANSWER.fullmatch(text):
        return True
    refusal = _REFUSAL.search(text)
    return bool(refusal and not re.search(r"\b(?:but|however|though)\b.*\d", text[refusal.end() :][:300]))
