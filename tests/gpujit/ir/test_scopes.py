from gpujit.ir.expr import ONE, ZERO, Int, Load, Var, buffer
from gpujit.ir.scopes import inject_allocs, inject_dangling_lets, peak_regs, remove_allocs
from gpujit.ir.stmt import EMPTY, Alloc, For, Let, Memory, Seq, Store, seq, store
from gpujit.ir.traverse import bound_variable, rewrite_exprs, substitute, used_variables, walk
from gpujit.ir.types import S32

a, b, c = buffer("a"), buffer("b"), buffer("c")
i, n, m = Var("i"), Var("n"), Var("m")


def write(buf, value=ZERO):
    return Store(buf, 0, value)


def outline(stmt):
    """Each store as its buffer's name, and each scope as `name(...)`."""
    inside = " ".join(map(outline, stmt.children))
    if isinstance(stmt, Store):
        return stmt.buf.name
    return inside if isinstance(stmt, Seq) else f"{bound_variable(stmt).name}({inside})"


def test_the_last_alloc_is_outermost():
    body = inject_allocs(write(a), [Alloc(a, 32), Alloc(b, 32)])
    assert outline(body) == "b(a(a))"
    bare, allocs = remove_allocs(body)
    assert outline(bare) == "a"
    assert [alloc.buf for alloc in allocs] == [b, a]


def test_innermost_allocs_span_their_uses():
    loop = For(i, ZERO, Int(4), seq([write(b), write(c), write(b)]))
    body = inject_allocs(seq([write(a), loop, write(a)]), [Alloc(buf, 32) for buf in (a, b, c)], True)
    assert outline(body) == "a(a i(b(b c(c) b)) a)"


def test_overlapping_allocs_nest():
    body = seq([write(a), write(b), write(a), write(c), write(b)])
    assert outline(inject_allocs(body, [Alloc(a, 32), Alloc(b, 32)], innermost=True)) == "b(a(a b a) c b)"


def test_a_dangling_let_reaches_its_last_use_and_any_let_inside():
    body = seq([Let(n, ONE), Let(m, ONE), write(a, n), write(b, m), write(c)])
    assert outline(inject_dangling_lets(body)) == "n(m(a b)) c"


def test_peak_counts_what_is_live_together():
    either = seq([Alloc(b, 33, body=write(b)), Alloc(c, 32, body=write(c))])
    body = Alloc(a, 4096, Memory.SLM, Let(n, None, Let(m, ONE, either)))
    assert peak_regs(body, 32) == 3
    assert peak_regs(body, 32, skip_lets=True) == 2
    assert peak_regs(body, 32, external_bytes=29) == 4


def test_a_store_resolves_a_constant_mask():
    assert store(a, 0, n, mask=ONE < ZERO) is EMPTY
    assert store(a, 0, n, mask=ONE < ZERO, fill=True).value is ZERO
    assert store(a[4], 4, n, mask=ONE > ZERO).target is Load(S32, a, 8)


def test_a_rewrite_keeps_what_it_does_not_change():
    untouched = write(b, m)
    body = For(i, ZERO, n, seq([write(a, n + m), untouched]))
    assert rewrite_exprs(body, lambda expr: expr) is body
    swapped = substitute(body, {n: i})
    assert used_variables(swapped) == {a, b, i, m}
    assert untouched in walk(swapped)
