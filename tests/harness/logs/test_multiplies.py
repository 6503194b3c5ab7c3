from harness.logs.multiplies import multiplies_in_assembly

STATEMENT = "madx16(c[0], c[0], a[0], b[0])"
WIDENING = "(W)\tshl\t(16|M0)\tr16.0<1>:ud\tr5.0<16;16,1>:uw\t0x10:w\n"
MAD = "(W)\tmad\t(16|M0)\tr14.0<1>:f\tr14.0<8;1>:f\tr16.0<8;1>:f\tr1.0<1>:f\n"


def test_an_operand_is_bf16_only_if_its_own_register_was_widened():
    def facts(widening):
        return multiplies_in_assembly(f"// {STATEMENT}\n{widening}{MAD}")[STATEMENT]

    assert facts(WIDENING) == {"dst=f32 src1=bf16 src2=f32 strides=1,1"}
    assert facts(WIDENING.replace("r16", "r17")) == facts("") == {"dst=f32 src1=f32 src2=f32 strides=1,1"}
