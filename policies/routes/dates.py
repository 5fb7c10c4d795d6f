"""The ways in which a prompt says what day it is."""

import re

_MONTH = (
    r"(?:j[aä]n|f[eé][bv]|m[aä]r|a[pbv]r|ma[yig]|ju[nli]|aug|ago|aoû|se[pt]|o[ckut]t|nov|d[eéi][cz]"
    r"|ene|gen|giu|lug|maa|mei)[a-zçéû]{0,7}\.?"
)
_WEEKDAY = (
    r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch|sonnabend"
    r"|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|lunes|martes|miércoles|jueves|viernes|sábado"
    r"|domingo|(?:lune|marte|mercole|giove|vener)dì|sabato|domenica|(?:segunda|terça|quarta|quinta"
    r"|sexta)-feira|(?:maan|dins|woens|donder|vrij|zater|zon)dag"
    r"|(?:星期|周|礼拜)[一二三四五六日天]|[月火水木金土日]曜日?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[ap]m\b)?(?:Z|[+-]\d\d:?\d\d)?"
_BEFORE = rf"(?:{_WEEKDAY}[,，]? ?(?:the |den |der |le )?)?"
_AFTER = rf"(?:[,， ]{{0,2}}(?=[^\x00-\xff]){_WEEKDAY})?(?:(?:T|,? | at | um ){_CLOCK})?(?!\d)"
_FULL = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}|\d{4} ?[年년] ?\d\d? ?[月월] ?\d\d? ?[日号일]"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY} (?:de |of )?{_MONTH},? (?:de )?\d{{4}}"
)
_NTH = r"\d\d?(?:st|nd|rd|th)"
_YEARLESS = (
    rf"{_MONTH} (?:the )?\d\d?(?:st|nd|rd|th)?|{_DAY} (?:de |of )?{_MONTH}(?<!\.)"
    rf"|\d\d?月\d\d?[日号]|{_NTH}|\d\d?\.\d\d?\.|\d\d?/\d\d?"
)
_START = r"(?<![a-z0-9])"

CALENDAR = re.compile(rf"{_START}{_BEFORE}(?:{_FULL}){_AFTER}", re.IGNORECASE)
"""A date with its year, and perhaps its weekday and time."""

ANY_DAY = re.compile(
    rf"{_BEFORE}(?:the |der )?(?:{_FULL}|{_YEARLESS}){_AFTER}|{_WEEKDAY}{_AFTER}", re.IGNORECASE
)
"""The same, or as little as a weekday. Anywhere but after "today is", that may be a rule's."""

TODAY = re.compile(
    r"((?:today(?:'s date)? is|today:|current (?:date|day)(?: is|:)|\bdate:|\bit is(?: now)?"
    r"|heute ist|datum:|nous sommes(?: le)?|aujourd'hui,? c'est|hoy es|oggi è|hoje é|vandaag is het"
    r"|今天是|今日は|日期[:：]) ?)"
    rf"(?:{ANY_DAY.pattern})",
    re.IGNORECASE,
)
