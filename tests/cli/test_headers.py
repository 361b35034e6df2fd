"""A name has one meaning throughout `src`, so that any two headers can be included together."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""", re.S)
PARENTHESES = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"


def declared_by(statement):
    function = re.search(r"\(\s*\*\s*(\w+)\s*\)\s*\(|(\w+)\s*\((?!\s*\*)", statement.split("=")[0])
    if function:
        return [function[1] or function[2]]
    declarators = re.sub(rf"\[[^\]]*\]|{PARENTHESES}", "", statement).split(",")
    return [name for part in declarators for name in re.findall(r"(\w+)\s*$", part.split("=")[0])]


def names_in(header):
    """Macros, tags, enumerators, types, functions and variables."""
    text = NOT_CODE.sub(" ", header).replace("\\\n", " ")
    names = set(re.findall(r"^\s*#\s*define\s+(\w+)", text, re.M))
    text = re.sub(
        rf"^\s*#.*|(__attribute__|G_GNUC_\w+|G_DEFINE_\w+|_Static_assert)\s*{PARENTHESES}", "", text, flags=re.M
    )
    names |= {f"struct {tag}" for tag in re.findall(r"\b(?:struct|union|enum)\s+(\w+)\s*{", text)}
    for body in re.findall(r"\benum\s*\w*\s*{([^}]*)}", text):
        names |= set(re.findall(r"(?:^|,)\s*(\w+)", re.sub(PARENTHESES, "", body)))
    while "{" in text:
        text = re.sub(r"{[^{}]*}", "@", text)
    for statement in re.sub(r"\)\s*@", ");", text).split(";"):
        if not re.fullmatch(r"\s*struct \w+\s*", statement):
            names.update(declared_by(statement))
    return names


def test_every_kind_of_name_is_seen():
    header = """
        #define LIMIT 3 /* int hidden(void); */
        struct Elsewhere;
        typedef struct Opaque Opaque;
        struct Opaque { int member; enum { INNER } kind; };
        typedef enum { FIRST = MAX(1, LIMIT), SECOND } Order;
        typedef bool Reader(void *context, size_t count);
        typedef void (*Callback)(int);
        typedef float Lanes __attribute__((vector_size(4 * sizeof(float))));
        G_DEFINE_AUTOPTR_CLEANUP_FUNC(Opaque, opaque_free)
        static inline int twice(int x) { if (x) { return other(x); } return 0; }
        extern const Order first_order, orders[];
        static const double shares[2] = {0.1, 0.9};
        void say(const char *format, ...) G_GNUC_PRINTF(1, 2);
    """
    expected = "LIMIT Opaque INNER FIRST SECOND Order Reader Callback Lanes twice first_order orders shares say"
    assert names_in(header) == {*expected.split(), "struct Opaque"}


def test_no_two_headers_define_the_same_name():
    homes = defaultdict(list)
    for header in sorted((ROOT / "src").rglob("*.h")):
        for name in names_in(header.read_text()):
            homes[name].append(str(header.relative_to(ROOT)))
    assert len(homes) > 1000
    clashes = [f"{name}: {' '.join(headers)}" for name, headers in homes.items() if len(headers) > 1]
    assert not clashes, "\n".join(clashes)
