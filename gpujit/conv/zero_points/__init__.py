"""Zero points of the source and the weights, for int8 convolution and deconvolution.

    sum((src - zs) * (wei - zw)) = sum(src * wei) - zs * sum(wei) - zw * sum(src) + n * zs * zw

Padding is read as zero, not as `zs`, so the terms with `zs` count only where the source is in bounds.
The classes that the modules here name are in oneDNN's conv/jit/zp_plan.cpp.
"""

from gpujit.conv.zero_points.plan import TooFewPoints, ZeroPointPlan, plan_zero_points

__all__ = ["TooFewPoints", "ZeroPointPlan", "plan_zero_points"]
