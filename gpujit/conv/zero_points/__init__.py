"""Zero points of the source and the weights, for forward int8 convolution.

    sum((src - zs) * (wei - zw)) = sum(src * wei) - zs * sum(wei) - zw * sum(src) + n * zs * zw

Padding is read as zero, not as `zs`, so the terms with `zs` count only where the source is in bounds.
"""

from gpujit.conv.zero_points.plan import ZeroPointPlan, plan_zero_points

__all__ = ["ZeroPointPlan", "plan_zero_points"]
