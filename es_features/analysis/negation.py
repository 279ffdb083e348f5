"""A lemma must not lose its word's negation: in Czech, "nefunguje" is not "fungovat"."""

import re

_SLAVIC = r"^(?:n[eiěí]|н[еиія])+"
# Where each language can put a negation inside a word. A pattern may match other words too, which
# only keeps them as they are.
_MARKS = {
    **dict.fromkeys(["be", "bg", "cs", "hbs", "hr", "mk", "ru", "sk", "sr", "uk"], _SLAVIC),
    **dict.fromkeys(["az", "tr"], r"(?<=..)(?:m[aeəıiuü](?!k$)|s[ıiuü]z)"),
    **dict.fromkeys(["enm", "la"], r"^n"),
    "ar": r"^[وفب]?(?:لا|ما|لم|لن|ليس|لس|غير)",
    "cy": r"^(?:n[ai]|d[yo][dwe]|an|di)",
    "et": r"^pol|mat[au]|ta$",
    "fa": r"^(?:ن+|بی)",
    "fi": r"tt[aä](?:kaan|kään|kin)?$|t[oö][nm]",
    "ga": r"^n[íáae]",
    "gd": r"^(?:chan?$|nach$|neo|mì)",
    "gv": r"^(?:cha|n[ae])",
    "he": r"^[וש]?(?:לא|אי[ןנ]|בל)",
    "hu": r"t[ae]?l[ae]n",
    "hy": r"^(?:չ+|ան)",
    "lt": r"^(?:te)?(?:n[eė])+",
    "lv": r"^(?:jā)?(?:ne)+|^nav",
    "pl": r"^(?:naj)?(?:nie)+",
    "ro": r"^(?:ne)+",
    "sl": r"^(?:n[eio])+",
}


def is_kept(word: str, lemma: str, language: str) -> bool:
    """Whether the lemma has the same marks of negation as the word."""
    marks = _MARKS.get(language)
    return not marks or re.findall(marks, word) == re.findall(marks, lemma)
