import pytest

from gpujit.errors import PassError
from gpujit.ir.parser import ParseError, parse_expr, parse_stmt
from gpujit.ir.printer import format_expr, format_stmt
from gpujit.ir.verifier import verify
from harness.logs.catalog import BUNDLED_REFERENCES
from harness.logs.reader import read_log
from tests.support.shared import needs_shared, sample_logs

EXPRESSIONS = [
    "((a - -3) % 4)",
    "-(a < 2)",
    "(c ? min(a, 1) : mad(a, b, 2))",
    "(bcast4(a) + (0, 8, 8, 16))",
    "(a, a)",
    "u8.sat(buf[6].s16<4>)",
    "(buf.f32x8(2) prelu bcast8(0.1@{f32 0.10000000149011612}))",
    "boolx16(u16(((a, b) >= bcast2(0))))",
    "buf.s64(0)@{off=4}",
]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_prints_back(text):
    assert format_expr(parse_expr(text)) == text


def test_a_shadowed_variable_keeps_its_identity():
    text = "x.s32 = 1@{n=1}\nx.s32 = 2@{n=1}\nh.s32(0) = (x + x@{outer=1})"

    outer = parse_stmt(text)

    assert outer.body.body.value.children == (outer.body.var, outer.var)
    assert format_stmt(outer, annotate=True) == text
    assert format_stmt(outer).endswith("(x + x)")


def assert_prints_back(path):
    log = read_log(path)
    assert log.stages
    for text in {log.body, *(stage.text for stage in log.stages)}:
        assert format_stmt(parse_stmt(text), annotate=True) == text


@pytest.mark.parametrize("path", sorted(BUNDLED_REFERENCES.glob("*.xz"))[::16], ids=lambda path: path.name)
def test_every_stage_of_a_bundled_log_prints_back(path):
    assert_prints_back(path)


@needs_shared
@pytest.mark.parametrize("row", sample_logs("pool", 12))
def test_every_stage_of_a_recorded_log_prints_back(row):
    assert_prints_back(row["path"])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("barrier()\nh.s32(0) = (a + )", 2, "expected an expression"),
        ("mul {\nbarrier()", 2, "'}' is missing"),
        ("x.s32 = 1@{n=2}\nbarrier()", 2, "cut short"),
        ("madx8(c[0], c[0], a[0], b[0])", 1, "is missing"),
        ("h.s32(0) = " + "-" * 5000 + "a", 1, "nested more than"),
    ],
    ids=range(5),
)
def test_bad_text_is_refused_with_its_line(text, line, cause):
    with pytest.raises(ParseError, match=cause) as error:
        parse_stmt(text)
    assert error.value.line == line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("h.s32(0) = x", "'x' is not in scope"),
        ("x.s64 = h.s32(0)", "s64 is bound to a s32"),
        ("h.s32x2(0) = bcast2(1), mask = true", "cannot mask"),
        ("zero_out(h)", "1 arguments"),
        ("if (1) {\n}", "condition is a s32"),
    ],
)
def test_the_verifier_names_the_fault(text, cause):
    verify(parse_stmt("alloc h[64]\nh.s32(0) = 1"))
    with pytest.raises(PassError, match=cause):
        verify(parse_stmt(f"alloc h[64]\n{text}"))
