"""Ratings: their scale, and the classes `neg` and `pos` that the paper makes of them."""

from collections.abc import Collection

import polars as pl

from es_features.errors import UserError

#: For each scale, the highest negative rating and the lowest positive one.
RATING_RULES = {5: (2, 4), 10: (4, 7)}


def rating_scale(ratings: Collection[float], given: int | None, stated: int | None) -> int:
    """The scale that was `given`, or `stated` by cells such as `4/5`, or shown by the range."""
    low, high = min(ratings), max(ratings)
    if given:
        scale = given
    elif stated in RATING_RULES:
        scale = stated
    # A zero may mean "unrated", or that the values are classes counted from 0. A single value above
    # 5 may be a typing error. So neither case is guessed.
    elif low > 0 and 4 < high <= 5:
        scale = 5
    elif low > 0 and 7 <= high <= 10 and len({rating for rating in ratings if rating > 5}) > 1:
        scale = 10
    else:
        raise UserError(
            f"ratings run from {low:g} to {high:g}, so their scale is unclear; set "
            "data.rating_scale to 5 or 10, data.task=regression to predict them, or data.label "
            "to use them as classes"
        )
    if low < 0 or high > scale or stated not in (None, scale):
        raise UserError(f"not all ratings are out of {scale}; correct them or data.rating_scale")
    return scale


def rating_class(rating: float, scale: int) -> str | None:
    """`neg` or `pos`, or None for a neutral rating."""
    negative, positive = RATING_RULES[scale]
    return "neg" if rating <= negative else "pos" if rating >= positive else None


def require_one_scale(rows: pl.DataFrame, trained_scale: int | None, are_ratings: bool) -> None:
    """Refuse a `file` whose `value`s seem to have a shorter scale than other files or training.

    Unless the numbers `are_ratings`, that happens only if the highest values are exactly the tops
    of two scales, such as 5 and 10.
    """
    value = pl.col("value")
    files = rows.drop_nulls("value").group_by("file", maintain_order=True)
    tops = files.agg(top=value.max(), low=value.min(), count=pl.len()).rows()
    highest = max([top for _, top, _, _ in tops] + [trained_scale or 0])
    if highest > 100 or any(low < 0 for _, _, low, _ in tops):
        return
    for file, top, _, count in tops:
        scale = 5 if top <= 5 else 10 if top <= 10 else 100
        reach_the_top = top == scale and highest in (10, 100)
        if highest > scale and count > 2 and (are_ratings or reach_the_top):
            raise UserError(
                f"the ratings in {file} go up to {top:g} and others up to {highest:g}, so their "
                "scales may differ; put them on one scale, or set data.rating_scale if they "
                "already share one"
            )
