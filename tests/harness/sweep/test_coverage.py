from gpujit.conv.pipeline import conv_pipeline
from gpujit.hw import GPUS
from gpujit.passes.conv_options import ConvOptions
from gpujit.pool.pipeline import POOL_PIPELINE
from harness.sweep.coverage import PASSES


def test_the_table_has_a_row_for_every_pass_between_the_first_and_the_last():
    first, *between, last = (step.name for step in conv_pipeline(GPUS["xe2"], ConvOptions()))

    assert (first, last) == ("inject_external_var_let", "verify_buffer_access")
    assert sorted(PASSES) == sorted(set(between))
    assert {step.name for step in POOL_PIPELINE} <= {first, *PASSES}
