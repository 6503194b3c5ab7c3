<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="gpujit" tests="30" failures="2" errors="0" skipped="3">
    <properties>
      <property name="reference" value="oneDNN 3.2.0" />
    </properties>
    <testcase classname="pool_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --pool --dir=FWD_I --dt=bf16:bf16 --tag=aBx32b --alg=avg_p --attr-post-ops=abs+swish:1 mb8ic16iw17ow8kw2sw2pw0" time="0.039" />
    <testcase classname="pool_FWD.xehpc" name="--onednn 3.13.2 --gpu xehpc --pool --dir=FWD_I --dt=f16:f16 --tag=ABx32a32b ic32id8ih9iw9od4oh4ow6kd1kh2kw4sd2sh2sw1pd0ph0pw0" time="0.088" />
    <testcase classname="pool_FWD.xe3" name="--onednn 3.13.2 --gpu xe3 --pool --dir=FWD_I --dt=f16:f16 --tag=axb --alg=avg_p --attr-post-ops=sub:s8:per_tensor+abs ic256ih13oh13kh3ph1" time="0.282" />
    <testcase classname="pool_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --pool --dir=FWD_I --dt=u8:u8 --tag=ABx16a16b --attr-post-ops=clip:-2:6+sub:s8:per_tensor+logistic mb8ic64ih8iw56oh4ow56kh5kw3ph0pw1" time="0.367" />
    <testcase classname="pool_FWD.xelp" name="--onednn 3.13.2 --gpu xelp --pool --dir=FWD_I --dt=u8:u8 --tag=aBx16b --alg=avg_p --attr-post-ops=relu+gelu_erf+min:f32:per_oc mb8ic128ih7iw5oh4ow2kh3kw4sh2sw1ph1pw0" time="0.057" />
    <testcase classname="pool_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --pool --dir=FWD_I --tag=ABx16a16b --attr-post-ops=gelu_tanh+mul:f32:per_oc+add:f16:per_tensor mb16ic64iw28ow14kw3sw2pw1" time="0.076" />
    <testcase classname="pool_FWD.xehpc" name="--onednn 3.13.2 --gpu xehpc --pool --dir=FWD_I --dt=f16:f16 --tag=axb --alg=avg_np --attr-post-ops=sub:s8:per_tensor+square+add:f32:per_dim_01 mb20ic32iw17ow18kw2pw1" time="0.055" />
    <testcase classname="pool_FWD.xehpg" name="--onednn 3.13.2 --gpu xehpg --pool --dir=FWD_I --dt=s8:s8 --tag=axb --alg=avg_np --attr-post-ops=linear:0.5:2+tanh mb1ic128ih13iw3oh13ow2kh7kw2sh1sw2ph3pw1" time="0.332" />
    <testcase classname="conv_FWD.xelp" name="--onednn 3.13.2 --gpu xelp --conv --stag=aBx16b --dtag=aBx16b --attr-post-ops=logistic+add:f32:per_dim_01 g96ic96ih28oc96oh28kh3ph1" time="0.404" />
    <testcase classname="conv_FWD.xehpc" name="--onednn 3.13.2 --gpu xehpc --conv --dir=FWD_D --dt=f16:f16:f32 --stag=axb --dtag=axb --attr-post-ops=sum+mul:f32+add:f32:per_dim_01 mb32ic64iw11oc96ow11kw5pw2" time="0.744" />
    <testcase classname="conv_FWD.xehpg" name="--onednn 3.13.2 --gpu xehpg --conv --dir=FWD_D --dt=s8:s8:s32 --stag=abx --dtag=axb mb7ic64iw8oc96ow8kw3pw1" time="0.176" />
    <testcase classname="conv_FWD.xehpc" name="--onednn 3.13.2 --gpu xehpc --conv --dir=FWD_I --dt=f8_e5m2:f8_e5m2:f8_e5m2 --attr-post-ops=sum:0.5+hardswish:0.25:0.5+prelu:per_oc mb8ic32ih1oc96oh1kh7ph3" time="1.538" />
    <testcase classname="conv_FWD.xe3" name="--onednn 3.13.2 --gpu xe3 --conv --dt=bf16:bf16:bf16 --stag=axb --wtag=xba --dtag=axb --attr-post-ops=relu:0.25+mul:f32+gelu_erf mb1ic41id7ih3iw9oc64od4oh1ow9kd2kh7kw3sd2sh3sw1pd1ph3pw2dd0dh0dw1" time="1.331" />
    <testcase classname="conv_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --conv --dt=f16:f16:f32 --stag=axb --dtag=axb --attr-post-ops=min:f32:per_oc+relu:0.25+linear:0.5:2 g256mb8ic256ih8iw32oc256oh8ow32kh1kw3ph0pw2dh0dw1" time="0.098" />
    <testcase classname="conv_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --conv --dt=u8:s8:f16 --attr-post-ops=max:f32+hardswish:0.25:0.5 mb64ic3iw32oc49ow30kw3pw1dw1" time="0.347" />
    <testcase classname="conv_FWD.xelp" name="--onednn 3.13.2 --gpu xelp --conv --dt=u8:s8:f16 --stag=axb --dtag=axb mb1ic13id3oc16od3kd1pd0" time="0.120" />
    <testcase classname="conv_BWD_D.xe2" name="--onednn 3.13.2 --gpu xe2 --conv --dir=BWD_D --dt=bf16:bf16:bf16 --stag=axb --dtag=axb mb1ic128ih5oc64oh5kh1ph0" time="0.103" />
    <testcase classname="conv_BWD_D.xehpc" name="--onednn 3.13.2 --gpu xehpc --conv --dir=BWD_D --dt=f16:f16:f16 --stag=axb --dtag=axb mb64ic32iw13oc48ow7kw1sw2pw0" time="0.175" />
    <testcase classname="conv_BWD_D.xelp" name="--onednn 3.13.2 --gpu xelp --conv --dir=BWD_D --stag=axb --dtag=axb g3mb17ic96id12oc6od6kd1sd2pd0" time="0.546" />
    <testcase classname="conv_BWD_W.xehpc" name="--onednn 3.13.2 --gpu xehpc --conv --dir=BWD_WB --dt=f16:f16:f16 --stag=axb --dtag=axb mb4ic96id3oc64od3kd1pd0" time="0.108" />
    <testcase classname="conv_BWD_W.xe2" name="--onednn 3.13.2 --gpu xe2 --conv --dir=BWD_WB --dt=f16:f16:f16 mb16ic11ih19iw32oc52oh10ow16kh1kw3sh2sw2ph0pw1" time="0.236" />
    <testcase classname="conv_BWD_W.xehpg" name="--onednn 3.13.2 --gpu xehpg --conv --dir=BWD_WB --stag=axb --dtag=axb mb1ic81iw7oc77ow4kw2sw2pw1" time="0.160" />
    <testcase classname="conv_FWD.xehpg" name="--onednn 3.13.2 --gpu xehpg --conv --dt=s8:s8:u8 --stag=axb --wtag=xba --dtag=axb --attr-zero-points=src:common:1:s8 mb7ic256iw13oc96ow13kw3pw1" time="0.429" />
    <testcase classname="conv_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --conv --dt=u8:s8:u8 --attr-scales=wei:common:0.5 --attr-zero-points=src:common:1+wei:common:3:s8 --attr-post-ops=sum:0.5+gelu_erf+min:f32:per_oc+square mb7ic62id3oc8od3kd5pd2" time="1.140" />
    <testcase classname="pool_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --pool --dir=FWD_I --tag=axb mb1ic16iw2ow2kw5pw2" time="0.153">
      <skipped message="fails in the baseline too">fails in the baseline too</skipped>
    </testcase>
    <testcase classname="pool_FWD.xehpc" name="--onednn 3.13.2 --gpu xehpc --pool --dir=FWD_I --tag=axb mb1ic16iw2ow2kw5pw2" time="0.135">
      <skipped message="fails in the baseline too">fails in the baseline too</skipped>
    </testcase>
    <testcase classname="conv_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --conv --dir=FWD_I --dt=s8:s8:f32 --attr-zero-points=src:common:3 mb1ic32iw11oc16ow4kw2sw3pw1" time="0.419">
      <skipped message="fails in the baseline too">fails in the baseline too</skipped>
    </testcase>
    <testcase classname="conv_BWD_D.xelp" name="--onednn 3.13.2 --gpu xelp --conv --dir=BWD_D --dt=bf16:bf16:bf16 --stag=abx --wtag=abx --dtag=axb g32mb1ic32ih7oc32oh3kh3sh3ph1" time="0.727">
      <failure message="FAILED, unrecorded: oneDNN's kernel: 777 of 1568 elements of src are wrong (only ic % 2 = 1), first at mb=0 ic=1 ih=0 iw=0: expected 8, got 42, written by thread (0, 0, 0) of group (0, 0, 0) at gen_conv instruction 673">FAILED, unrecorded: oneDNN's kernel: 777 of 1568 elements of src are wrong (only ic % 2 = 1), first at mb=0 ic=1 ih=0 iw=0: expected 8, got 42, written by thread (0, 0, 0) of group (0, 0, 0) at gen_conv instruction 673
This is finding 43: Rounding to bf16 on XeLP and XeLPG, from the middle of a register
gpujit run --onednn 3.13.2 --gpu xelp --cfg 'l=kh3kw3 T=x i=g8iw7' --conv --dir=BWD_D --dt=bf16:bf16:bf16 --stag=abx --wtag=abx --dtag=axb g32mb1ic32ih7oc32oh3kh3sh3ph1</failure>
    </testcase>
    <testcase classname="conv_BWD_D.xelpg" name="--onednn 3.13.2 --gpu xelpg --conv --dir=BWD_D --dt=bf16:bf16:bf16 --stag=abx --wtag=abx --dtag=axb g32mb1ic32ih7oc32oh3kh3sh3ph1" time="0.538">
      <failure message="FAILED, unrecorded: oneDNN's kernel: 777 of 1568 elements of src are wrong (only ic % 2 = 1), first at mb=0 ic=1 ih=0 iw=0: expected 8, got 42, written by thread (0, 0, 0) of group (0, 0, 0) at gen_conv instruction 691">FAILED, unrecorded: oneDNN's kernel: 777 of 1568 elements of src are wrong (only ic % 2 = 1), first at mb=0 ic=1 ih=0 iw=0: expected 8, got 42, written by thread (0, 0, 0) of group (0, 0, 0) at gen_conv instruction 691
This is finding 43: Rounding to bf16 on XeLP and XeLPG, from the middle of a register
gpujit run --onednn 3.13.2 --gpu xelpg --cfg 'l=kh3kw3 T=x i=g8iw7' --conv --dir=BWD_D --dt=bf16:bf16:bf16 --stag=abx --wtag=abx --dtag=axb g32mb1ic32ih7oc32oh3kh3sh3ph1</failure>
    </testcase>
    <testcase classname="pool_FWD.xe2" name="--onednn 3.13.2 --gpu xe2 --pool --dir=FWD_I --dt=f16:f16 --tag=aBx16b mb1ic1008ih150oh75kh1sh2ph0" time="0.545" />
  </testsuite>
</testsuites>
