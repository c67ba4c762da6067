"""What every result says in words."""

from lunglens.model.prediction import NOTICE
from lunglens.reports.dicom.subject import Subject
from lunglens.reports.records import percent

NOT_ASSESSED = "Nothing else was assessed: not pneumothorax, not tubes or lines, no other finding."
NO_NEGATIVE = "This is not a negative result: the study was not checked for pneumonia."
CORRECTED = "Corrected: this image was sent again with changes. Disregard its earlier result."
LATE_FILM = "A readable film has since arrived: disregard the earlier notice on this study."


def sentences(subject: Subject) -> list[str]:
    """Give the finding first and the notice last, in ASCII, which every character set holds."""
    prediction = subject.prediction
    lines = [prediction.summary]
    if prediction.status == "ok":
        lines.append(f"Probability of pneumonia {percent(prediction.positive_probability)}.")
        lines += [*(f"Doubt: {doubt}." for doubt in prediction.doubts), NOT_ASSESSED]
        lines += filter(None, [prediction.caution])
    else:
        lines.append(NO_NEGATIVE)
    lines += [*[CORRECTED] * bool(subject.revision), *subject.notes, NOTICE]
    return list(map(plain, lines))


def plain(text: str) -> str:
    """Keep text within DICOM's shortest text type (ST) and its default repertoire."""
    return "".join(c if " " <= c <= "~" else "?" for c in text[:1000])
