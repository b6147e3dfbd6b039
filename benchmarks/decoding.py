"""How often small case files in regional encodings are read right, on the system's gettext catalogues.

    python benchmarks/decoding.py [--locales /usr/share/locale]

Each file is a header and 3, 10 or 100 translated messages. charset-normalizer is compared if it is installed.
"""

import argparse
import gettext
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import chardet

from keepgain.encoding import REGIONAL, decode

LANGUAGES = {
    "cp1252": "fr de es pt it sv nl da fi",
    "mac-roman": "fr de",
    "cp1250": "pl cs hu sk hr",
    "cp1251": "ru uk bg",
    "cp1253": "el",
    "cp1254": "tr",
    "cp1255": "he",
    "cp1256": "ar",
    "cp932": "ja",
    "gbk": "zh_CN",
    "cp950": "zh_TW",
    "cp949": "ko",
    "utf-8": "fr ru ja",
    "utf-8-sig": "fr",
    "utf-16": "ru",
    "utf-16-le": "fr ja",
    "utf-32": "ru",
}


def messages(folder, encoding):
    found = set()
    for path in folder.glob("LC_MESSAGES/*.mo"):
        if not path.name.startswith("iso"):  # those are lists of names
            with suppress(OSError, ValueError, LookupError), path.open("rb") as file:
                found |= {" ".join(text.split()) for key, text in gettext.GNUTranslations(file)._catalog.items() if key}
    fitting = (text for text in found if text.encode(encoding, "replace").decode(encoding) == text)
    return sorted(text for text in fitting if 15 < len(text) < 300)


def files(locales):
    """Each file's encoding, number of rows and text."""
    rng = random.Random(0)
    for encoding, languages in LANGUAGES.items():
        for language in languages.split():
            pool = messages(locales / language, encoding)
            for rows in (3, 10, 100) * 10 if len(pool) >= 100 else ():
                text = "text;label\r\n" + "".join(f"{message};other\r\n" for message in rng.sample(pool, rows))
                if not text.isascii():
                    yield encoding, rows, text


def readers():
    found = {
        "keepgain": lambda data: decode(data).text,
        "chardet, defaults": lambda data: data.decode(chardet.detect(data)["encoding"] or "utf-8", "replace"),
    }
    with suppress(ImportError):
        from charset_normalizer import from_bytes

        allowed = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", *REGIONAL]
        found["charset-normalizer"] = lambda data: str(from_bytes(data).best())
        found["with cp_isolation"] = lambda data: str(from_bytes(data, cp_isolation=allowed).best())
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--locales", type=Path, default=Path("/usr/share/locale"))
    compared, counts = readers(), {}
    for encoding, rows, text in files(parser.parse_args().locales):
        right = [name for name, read in compared.items() if read(text.encode(encoding)) == text]
        for group in (encoding, f"{rows} rows", "total"):
            counts.setdefault(group, Counter()).update(["files", *right])
    print(f"| | files | {' | '.join(compared)} |\n{'|---' * (len(compared) + 2)}|")
    for group, count in sorted(counts.items()):
        print(f"| {group} | {count['files']} | {' | '.join(str(count[name]) for name in compared)} |")


if __name__ == "__main__":
    main()
