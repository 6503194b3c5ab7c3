"""The shrinker against oracles whose smallest failing case is known. No kernel is built."""

from random import Random

import pytest

from gpujit.hw import GPUS
from harness.corpus import format_problem, parse_entry, parse_problem
from harness.corpus.generate import generate
from harness.triage.shrink import Outcome, shrink
from harness.trials.knobs import shape_knobs, size_of
from harness.trials.traits import is_trait, simplifications, traits_of
from harness.trials.variant import Variant

START = Variant(
    parse_problem(
        "--conv --dt=u8:s8:f16 --stag=axb --attr-zero-points=src:per_dim_1+dst:common:2 "
        "--attr-post-ops=sum:2+tanh+add:f16:per_tensor g4mb32ic256ih56oc512oh28kh5sh2dh1ph4"
    ),
    GPUS["xe2"],
    "T=oc8ow4 i=ic32oc16 regs=256 p=x2",
)
MINIMA = {
    "anything": (lambda p: True, "--dir=FWD_D mb1ic1iw1oc1ow1kw1pw0"),
    "a threshold": (lambda p: p.oc >= 77, "--dir=FWD_D mb1ic1iw1oc77ow1kw1pw0"),
    "two at once": (lambda p: p.mb > 4 and p.ic > 16, "--dir=FWD_D mb5ic17iw1oc1ow1kw1pw0"),
    "whole blocks": (lambda p: p.ic % 16 == 0, "--dir=FWD_D mb1ic16iw1oc1ow1kw1pw0"),
    "groups": (lambda p: p.groups > 1, "--dir=FWD_D g2mb1ic2iw1oc2ow1kw1pw0"),
    "one post-op": (
        lambda p: any(getattr(op, "alg", "") == "tanh" for op in p.attrs.post_ops),
        "--dir=FWD_D --attr-post-ops=tanh mb1ic1iw1oc1ow1kw1pw0",
    ),
    "padding": (lambda p: any(a.padding for a in p.axes), "--dir=FWD_D mb1ic1iw1oc1ow1kw2pw1"),
}


def oracle_of(fails):
    return lambda variant: (Outcome.SAME if fails(variant) else Outcome.PASSES, variant)


@pytest.mark.parametrize(("fails", "smallest"), MINIMA.values(), ids=list(MINIMA))
def test_known_minima_are_reached(fails, smallest):
    shrunk = shrink(START, oracle_of(lambda variant: fails(variant.problem)), 60)

    assert format_problem(shrunk.smallest.problem) == format_problem(parse_problem(smallest))
    assert shrunk.smallest.cfg == ""
    assert shrunk.is_minimal and shrunk.tried < 150
    assert shrunk.passing is None or not fails(shrunk.passing.problem)


def test_the_nearest_passing_case_is_one_step_away():
    shrunk = shrink(START, oracle_of(lambda variant: variant.problem.oc >= 77), 60)

    assert (shrunk.passing.problem.oc, shrunk.change) == (76, "with oc 76")


def test_the_tiling_shrinks_with_the_problem():
    def fails(variant):
        return "p" in variant.settings and "oc" in variant.settings.get("T", "")

    shrunk = shrink(START, oracle_of(fails), 60)

    assert (shrunk.smallest.cfg, shrunk.needs) == ("T=oc2 i=ic32oc16 p=x2", {"cfg p="})


def test_another_failure_is_neither_followed_nor_called_passing():
    shrunk = shrink(START, lambda v: (Outcome.SAME if v.problem.mb >= 8 else Outcome.OTHER, v), 60)

    assert (shrunk.smallest.problem.mb, shrunk.passing) == (8, None)


def test_a_spent_budget_keeps_the_failing_case():
    shrunk = shrink(START, oracle_of(lambda _: True), -1)

    assert (shrunk.smallest, shrunk.is_minimal, shrunk.tried) == (START, False, 0)


def test_every_step_is_smaller_and_survives_its_command_line():
    random = Random(0)
    for problem in generate(3, 60):
        variant = Variant(problem, GPUS["xehpg"], "T=oc2 P=")
        assert all(map(is_trait, traits_of(variant)))
        knobs = [knob for knob in shape_knobs(variant) if knob.value > knob.least]
        steps = [knob.turned(random.randrange(knob.least, knob.value)) for knob in knobs]
        for step in filter(None, (s.checked() for s in [*steps, *(s for _, s in simplifications(variant))])):
            entry = parse_entry(step.command())
            assert (entry.problem, entry.gpu, entry.cfg) == (step.problem, "xehpg", step.cfg)
            assert size_of(step) < size_of(variant), (variant.command(), step.command())
            assert traits_of(step) - traits_of(variant) <= {"a dst type of its own"}


@pytest.mark.parametrize(("hint", "most_tried"), [({"stride"}, 8), ({"groups"}, 40)])
def test_a_right_hint_saves_steps_and_a_wrong_one_does_no_harm(hint, most_tried):
    oracle = oracle_of(lambda variant: "stride" in traits_of(variant))

    shrunk = shrink(START, oracle, 60, traits_only=True, hints=[frozenset(hint)])

    assert shrunk.needs == traits_of(shrunk.smallest) == {"stride"}
    assert shrunk.tried <= most_tried


def test_a_deconvolution_shrinks_to_a_stride_alone():
    problem = parse_entry("--deconv --dt=f16 --attr-post-ops=relu g2mb4ic8oc16ih7oh14kh3sh2ph1").problem
    oracle = oracle_of(lambda variant: variant.problem.axes[-1].output > variant.problem.axes[-1].input)

    smallest = shrink(Variant(problem, GPUS["xe2"]), oracle, 60).smallest.problem

    assert (smallest.driver, smallest.src_shape, smallest.dst_shape) == ("deconv", (1, 1, 2), (1, 1, 3))
