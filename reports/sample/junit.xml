<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="gpujit" tests="27" failures="3" errors="0" skipped="0">
    <properties>
      <property name="reference" value="oneDNN 3.2.0" />
    </properties>
    <testcase classname="pool_FWD.xe2" name="--gpu xe2 --cfg cuts=0 --pool --dir=FWD_I --dt=bf16:bf16 --tag=aBx32b --alg=avg_p --attr-post-ops=abs+swish:1 mb8ic16iw17ow8kw2sw2pw0" time="0.011" />
    <testcase classname="pool_FWD.xehpc" name="--gpu xehpc --cfg cuts=0 --pool --dir=FWD_I --dt=f16:f16 --tag=ABx32a32b ic32id8ih9iw9od4oh4ow6kd1kh2kw4sd2sh2sw1pd0ph0pw0" time="0.010" />
    <testcase classname="pool_FWD.xe3" name="--gpu xe3 --cfg cuts=0 --pool --dir=FWD_I --dt=s8:s8 --tag=ABx16a16b --alg=avg_p --attr-post-ops=mish+max:f32+hardswish:0.25:0.5 ic17ih14oh7kh5sh2ph2" time="0.015" />
    <testcase classname="pool_FWD.xe2" name="--gpu xe2 --cfg cuts=0 --pool --dir=FWD_I --dt=u8:u8 --tag=ABx16a16b --attr-post-ops=clip:-2:6+sub:s8:per_tensor+logistic mb8ic64ih8iw56oh4ow56kh5kw3ph0pw1" time="0.031" />
    <testcase classname="pool_FWD.xelp" name="--gpu xelp --cfg cuts=0 --pool --dir=FWD_I --dt=u8:u8 --tag=aBx16b --alg=avg_p --attr-post-ops=relu+gelu_erf+min:f32:per_oc mb8ic128ih7iw5oh4ow2kh3kw4sh2sw1ph1pw0" time="0.020" />
    <testcase classname="pool_FWD.xe2" name="--gpu xe2 --cfg cuts=0 --pool --dir=FWD_I --tag=ABx16a16b --attr-post-ops=gelu_tanh+mul:f32:per_oc+add:f16:per_tensor mb16ic64iw28ow14kw3sw2pw1" time="0.011" />
    <testcase classname="pool_FWD.xehpc" name="--gpu xehpc --cfg cuts=0 --pool --dir=FWD_I --dt=f16:f16 --tag=axb --alg=avg_np --attr-post-ops=sub:s8:per_tensor+square+add:f32:per_dim_01 mb20ic32iw17ow18kw2pw1" time="0.009" />
    <testcase classname="pool_FWD.xehpg" name="--gpu xehpg --cfg cuts=0 --pool --dir=FWD_I --dt=s8:s8 --tag=axb --alg=avg_np --attr-post-ops=linear:0.5:2+tanh mb1ic128ih13iw3oh13ow2kh7kw2sh1sw2ph3pw1" time="0.010" />
    <testcase classname="conv_FWD.xelp" name="--gpu xelp --cfg 'l=kd1kh3kw1 T=ow4 i=g16kw3ow7' --conv --stag=aBx16b --dtag=aBx16b --attr-post-ops=logistic+add:f32:per_dim_01 g96ic96ih28oc96oh28kh3ph1" time="0.029" />
    <testcase classname="conv_FWD.xehpc" name="--gpu xehpc --cfg 'l=ic1kd1kh1kw5 T=ic2 i=ic32mb8oc16' --conv --dir=FWD_D --dt=f16:f16:f32 --stag=axb --dtag=axb --attr-post-ops=sum+mul:f32+add:f32:per_dim_01 mb32ic64iw11oc96ow11kw5pw2" time="0.203" />
    <testcase classname="conv_FWD.xehpg" name="--gpu xehpg --cfg 'l=ic1kd1kh1kw3 T=oc8ow1 i=ic64oc16ow8' --conv --dir=FWD_D --dt=s8:s8:s32 --stag=abx --dtag=axb mb7ic64iw8oc96ow8kw3pw1" time="0.021" />
    <testcase classname="conv_FWD.xehpc" name="--gpu xehpc --cfg 'l=ic1kd1kh7kw7 T=oc8ow1 i=ic32oc16ow8' --conv --dir=FWD_I --dt=f8_e5m2:f8_e5m2:f8_e5m2 --attr-post-ops=sum:0.5+hardswish:0.25:0.5+prelu:per_oc mb8ic32ih1oc96oh1kh7ph3" time="0.417" />
    <testcase classname="conv_FWD.xe3" name="--gpu xe3 --cfg 'l=ic1kd2kh7kw3 T=ic2 i=ic32oc16ow8' --conv --dt=bf16:bf16:bf16 --stag=axb --wtag=xba --dtag=axb --attr-post-ops=relu:0.25+mul:f32+gelu_erf mb1ic41id7ih3iw9oc64od4oh1ow9kd2kh7kw3sd2sh3sw1pd1ph3pw2dd0dh0dw1" time="0.440" />
    <testcase classname="conv_FWD.xe2" name="--gpu xe2 --cfg 'l=kd1kh1kw1 T=ow4 i=g32kw3ow8' --conv --dt=f16:f16:f32 --stag=axb --dtag=axb --attr-post-ops=min:f32:per_oc+relu:0.25+linear:0.5:2 g256mb8ic256ih8iw32oc256oh8ow32kh1kw3ph0pw2dh0dw1" time="0.025" />
    <testcase classname="conv_FWD.xe2" name="--gpu xe2 --cfg 'l=ic1kd1kh1kw1 T=oc4ow8 i=ic4kw8mb16oc16' --conv --dt=u8:s8:f16 --attr-post-ops=max:f32+hardswish:0.25:0.5 mb64ic3iw32oc49ow30kw3pw1dw1" time="0.028" />
    <testcase classname="conv_FWD.xelp" name="--gpu xelp --cfg 'l=ic1kd1kh1kw1 T=oc2ow4 i=ic32oc8ow8' --conv --dt=u8:s8:f16 --stag=axb --dtag=axb mb1ic13id3oc16od3kd1pd0" time="0.022" />
    <testcase classname="conv_BWD_D.xe2" name="--gpu xe2 --cfg 'l=kd1kh1kw1oc2 T=ic4iw2 i=ic32iw8oc32' --conv --dir=BWD_D --dt=bf16:bf16:bf16 --stag=axb --dtag=axb mb1ic128ih5oc64oh5kh1ph0" time="0.015" />
    <testcase classname="conv_BWD_D.xehpc" name="--gpu xehpc --cfg 'l=kd1kh1kw1oc2 T=ic1mb2 i=ic32mb8oc32' --conv --dir=BWD_D --dt=f16:f16:f16 --stag=axb --dtag=axb mb64ic32iw13oc48ow7kw1sw2pw0" time="0.034" />
    <testcase classname="conv_BWD_D.xelp" name="--gpu xelp --cfg 'l=kd1kh1kw1oc1 T=ic1mb4 i=ic32mb8oc2' --conv --dir=BWD_D --stag=axb --dtag=axb g3mb17ic96id12oc6od6kd1sd2pd0" time="0.116" />
    <testcase classname="conv_BWD_W.xehpc" name="--gpu xehpc --cfg 'l=mb4ow2 T=ic2oc1 i=ic6oc32ow16' --conv --dir=BWD_WB --dt=f16:f16:f16 --stag=axb --dtag=axb mb4ic96id3oc64od3kd1pd0" time="0.023" />
    <testcase classname="conv_BWD_W.xe2" name="--gpu xe2 --cfg 'l=mb1oh1ow2 T=ic1oc2 i=ic16mb16oc32' --conv --dir=BWD_WB --dt=f16:f16:f16 mb16ic11ih19iw32oc52oh10ow16kh1kw3sh2sw2ph0pw1" time="0.052" />
    <testcase classname="conv_BWD_W.xehpg" name="--gpu xehpg --cfg 'l=mb1 T=ic2oc1 i=ic8oc16ow4' --conv --dir=BWD_WB --stag=axb --dtag=axb mb1ic81iw7oc77ow4kw2sw2pw1" time="0.028" />
    <testcase classname="conv_FWD.xehpg" name="--gpu xehpg --cfg 'l=ic1kd1kh1kw3 T=ic4 i=ic64oc8ow8' --conv --dt=s8:s8:u8 --stag=axb --wtag=xba --dtag=axb --attr-zero-points=src:common:1:s8 mb7ic256iw13oc96ow13kw3pw1" time="0.034" />
    <testcase classname="conv_FWD.xe2" name="--gpu xe2 --cfg 'l=ic1kd5kh5kw5 T=ic1 i=ic64oc16ow3' --conv --dt=u8:s8:u8 --attr-scales=wei:common:0.5 --attr-zero-points=src:common:1+wei:common:3:s8 --attr-post-ops=sum:0.5+gelu_erf+min:f32:per_oc+square mb7ic62id3oc8od3kd5pd2" time="0.214" />
    <testcase classname="pool_FWD.xe2" name="--gpu xe2 --cfg cuts=0 --pool --dir=FWD_I --tag=axb mb1ic16iw2ow2kw5pw2" time="0.006">
      <failure message="FAILED, unrecorded: 16 of 32 elements of dst are wrong (all zero), first at mb=0 ic=0 ow=0: expected -1150, got 0, written by thread (0, 0, 0) of group (0, 0, 0) at IR line 40">gpujit run --gpu xe2 --cfg cuts=0 --pool --dir=FWD_I --tag=axb mb1ic16iw2ow2kw5pw2</failure>
    </testcase>
    <testcase classname="conv_FWD.xe2" name="--gpu xe2 --cfg 'l=kw2 T=x i=ic32oc16ow4' --conv --dir=FWD_I --dt=s8:s8:f32 --attr-zero-points=src:common:3 mb1ic32iw11oc16ow4kw2sw3pw1" time="0.013">
      <failure message="FAILED, unrecorded: 45 of 64 elements of dst are wrong (only ow=1..3), first at mb=0 oc=0 ow=1: expected -37, got -61, written by thread (0, 0, 0) of group (0, 0, 0) at IR line 72">gpujit run --gpu xe2 --cfg 'l=kw2 T=x i=ic32oc16ow4' --conv --dir=FWD_I --dt=s8:s8:f32 --attr-zero-points=src:common:3 mb1ic32iw11oc16ow4kw2sw3pw1</failure>
    </testcase>
    <testcase classname="conv_FWD.xe2" name="--gpu xe2 --cfg 'l=x T=x i=ic1oc16ow1' --conv --dir=FWD_I --attr-post-ops=prelu+linear:1:2 mb1ic1iw1oc9ow1kw1pw0" time="0.005">
      <failure message="FAILED, unrecorded: the padding of dst is not zero (dst[0, 9, 0] at byte 36, thread (0, 0, 0) of group (0, 0, 0), IR line 34: store.owordx4(dst, h_3, c[0], (nil), (nil), (nil), (nil)))">gpujit run --gpu xe2 --cfg 'l=x T=x i=ic1oc16ow1' --conv --dir=FWD_I --attr-post-ops=prelu+linear:1:2 mb1ic1iw1oc9ow1kw1pw0</failure>
    </testcase>
  </testsuite>
</testsuites>
