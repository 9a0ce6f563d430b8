"""What one tenant may use."""

from pydantic import Field

from turnwheel.schemas.fields import Count, Dollars, Frozen


class Quota(Frozen):
    """What is left out is not limited."""

    usd_per_day: Dollars | None = Field(default=None, description="At list prices, for each UTC day.")
    max_running: Count | None = Field(
        default=None, description="Turns that wait for a decision do not count."
    )
    max_queued: Count | None = Field(default=None, description="Past it, new turns are refused.")
