"""English contractions and inflections.

simplemma's English dictionary also expands abbreviations ("ai" to "be") and prefers archaic
spellings ("playing" to "playe"). So it only confirms regular endings, and the closed class of
irregular forms is listed here.
"""

import re
from collections.abc import Callable

_CLITICS = {"n't": "not", "'re": "are", "'m": "am", "'ve": "have", "'ll": "will", "'d": "would"}
_ALL_CLITICS = ("'s", *_CLITICS)
_NEGATED = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
# Negations typed without their apostrophe. "cant" and "wont" are words too, but far rarer ones.
_STEMS = "do does did is was were are has have had could would should ca wo ai"
BARE_NEGATIONS = {f"{stem}nt" for stem in _STEMS.split()} | {"cannot"}

# A lemma, then its forms. Left out are forms that are as often other words: us, left, bit, rose.
_VERBS = """be am is are was were been being, have has had, do does did done doing,
go goes went gone going, arise arose arisen, awake awoke awoken, beat beaten, become became,
begin began begun, bend bent, bind, bite bitten, bleed bled, blow blew blown, break broke broken,
breed bred, bring brought, build built, burn burnt, buy bought, catch caught, choose chose chosen,
cling clung, come came, creep crept, cut, deal dealt, die dying, dig dug, draw drew drawn,
dream dreamt, drink drank, drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt,
fight fought, find found, flee fled, fly flew flown, forbid forbade forbidden,
forget forgot forgotten, forgive forgave forgiven, freeze froze frozen, get got gotten,
give gave given, grow grew grown, hang hung, hear heard, hide hid hidden, hit, hold held, keep kept,
know knew known, lay laid, lead led, learn learnt, lend lent, lie lying, light lit, lose lost,
make made, mean meant, meet met, mislead misled, mistake mistook mistaken,
misunderstand misunderstood, overcome overcame, pay paid, prove proven, put, read, rebuild rebuilt,
ride rode ridden, ring rang rung, rise risen, run ran, say said, see saw seen, seek sought,
sell sold, send sent, set, shake shook shaken, shine shone, shoot, show shown, shrink shrank shrunk,
sing sang sung, sink sank sunk, sit sat, sleep slept, slide slid, speak spoke spoken, spend spent,
spin spun, stand stood, steal stole stolen, stick stuck, strike struck, swear swore sworn,
sweep swept, swim swam swum, swing swung, take took taken, teach taught, tear tore torn, tell told,
think thought, throw threw thrown, tie tying, undergo underwent undergone, understand understood,
undertake undertook undertaken, wake woke woken, wear wore worn, weep wept, win won,
withdraw withdrew withdrawn, write wrote written"""
_OTHERS = """a an, i me, he him, they them, this these, that those, good better best,
bad worse worst, less least, far farther farthest, child children, foot feet, goose geese,
mouse mice, tooth teeth, calf calves, half halves, knife knives, loaf loaves, shelf shelves,
thief thieves, wife wives, wolf wolves, analysis analyses, crisis crises, criterion criteria,
diagnosis diagnoses, index indices, phenomenon phenomena, stimulus stimuli"""

_ENDINGS = ("es", "s", "ed", "ing", "er", "est", "men")
_SHORT_SYLLABLE = re.compile(r"(?:qu|[^aeiou])*[aeiouy][^aeiouwxy]")  # "hop" would give "hopping"
# How a word can end without a silent e, going by the spelling of modern English.
_NEEDS_NO_E = re.compile(
    r"(?:[kwxy]|ss|[cs]h|[cflnpr]t|[lnr]d|[lr][mnp]|mp"
    r"|(?:ai|ea|ee|oa|oo)[dlmnprt]|op|sit|[^aeiou]e[lnr])$"
)


def _families(table: str) -> list[list[str]]:
    return [family.split() for family in table.split(",")]


def _participle(verb: str) -> str:
    if _SHORT_SYLLABLE.fullmatch(re.sub("^(?:be|for)(?=...)", "", verb)):
        return f"{verb}{verb[-1]}ing"
    return re.sub("(?<=[^e])e$", "", verb) + "ing"


_IRREGULAR = {_participle(verb): verb for verb, *_ in _families(_VERBS) if len(verb) > 2}
_IRREGULAR |= {form: lemma for lemma, *forms in _families(f"{_VERBS},{_OTHERS}") for form in forms}


def split(word: str, rules: int) -> list[tuple[str, int]]:
    """Split off contractions, so that "don't" and "do not" are the same tokens.

    Gives each part, and the number of the word's characters that come after it.
    """
    if word == "n't" and rules > 1:  # in text that another tool has already split
        return [("not", 0)]
    tail, size, clitic = [], len(word), ""
    while word.endswith(_ALL_CLITICS, 1, size):
        clitic = "n't" if word[size - 1] == "t" else word[word.rindex("'", 0, size) : size]
        tail.append((_CLITICS.get(clitic, clitic), len(word) - size))
        size -= len(clitic)
    head, after = word[:size], len(word) - size
    if clitic == "n't":
        head = _NEGATED.get(head, head)
    if head in BARE_NEGATIONS:
        stem = "can" if head == "cannot" else head[:-2]
        tail.append(("not", after))
        head, after = _NEGATED.get(stem, stem), len(word) - len(stem)
    return [(head, after), *tail[::-1]]


def lemmas(dictionary: dict[str, str]) -> dict[str, str]:
    """The lemma of each inflected word in lower case, from simplemma's `dictionary`."""
    regular = {
        word: lemma
        for word in map(str.lower, dictionary)
        if word.endswith(_ENDINGS) and word.isascii() and (lemma := _regular(word, dictionary.get))
    }
    return regular | _IRREGULAR


def _regular(word: str, look_up: Callable[[str], str | None]) -> str | None:
    lemma = (look_up(word) or look_up(word.capitalize()) or word).lower()
    if lemma == word or len(lemma) < 3:
        return None
    if word.endswith("men"):
        return lemma if lemma == word[:-3] + "man" else None
    if word.endswith("eed") and not re.search("[aeiou]", word[:-3]):  # "weed" is not from "wee"
        return None
    stem = word[: -next(len(ending) for ending in _ENDINGS if word.endswith(ending))]
    undoubled = stem[:-1] if stem[-2:] == stem[-1:] * 2 else stem
    if lemma not in (stem, stem + "e", undoubled, stem.removesuffix("i") + "y"):
        return None
    if len(stem) < 3 or word.endswith(("er", "est")):
        return lemma
    # Where the dictionary has two spellings of the lemma, the shorter is the modern one.
    if lemma == stem + "e" and _NEEDS_NO_E.search(stem) and not _SHORT_SYLLABLE.fullmatch(stem):
        takes_es = stem.endswith(("x", "ss", "ch", "sh"))
        if (takes_es or word[-1] != "s") and look_up(stem) == stem:
            return stem if takes_es or look_up(stem + "s") == stem else lemma
    elif lemma == stem != undoubled and stem[-1] in "lnprt" and look_up(undoubled) == undoubled:
        is_long = len(re.findall("[aeiou]+", stem)) > 1
        if is_long and not stem.endswith(("all", "ill", "oll", "ull")) and word[-1] != "s":
            return undoubled
    return lemma
