from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.console.charts import Axis, Chart, Point, outcome_axis, time_axis

quick = settings(max_examples=100, derandomize=True, deadline=None)


@quick
@given(st.lists(st.floats(0, 1), min_size=1))
def test_an_outcome_axis_covers_its_values_with_distinct_labels(values):
    axis = outcome_axis(values)
    labels = [label for _, label in axis.ticks]
    assert 0 <= axis.low <= min(values) <= max(values) <= axis.high <= 1
    assert 2 <= len(labels) == len(set(labels)) <= 7


@quick
@given(st.floats(1e9, 2e9), st.floats(0, 1e8))
def test_a_time_axis_has_a_few_ticks_inside_it(start, span):
    axis = time_axis(start, start + span)
    assert 1 <= len(axis.ticks) <= 7
    assert all(axis.low <= at <= axis.high for at, _ in axis.ticks)


def test_lines_steps_and_bands_are_drawn_from_the_top_left():
    points = [Point(0, 0.25, margin=0.5), Point(5, 0.75, margin=0.125)]
    chart = Chart("", Axis(0, 10), Axis(0, 1), [])
    assert chart.line(points) == "0,75 50,25"
    assert chart.line(points, steps=True) == "0,75 50,75 50,25"
    assert chart.band(points) == "0,25 50,12.5 50,37.5 0,100"
