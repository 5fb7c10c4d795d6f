"""The list of problems, one problem with its requests, and the button that dismisses it."""

from dataclasses import dataclass

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from gateway.console.charts import Chart, Point, Series, number_axis, time_axis
from gateway.console.guard import user_name
from gateway.console.pages import Page
from gateway.console.rendering import Renderer, announce, link, read
from gateway.operations.problems import dismiss
from gateway.store.protocol import Store
from gateway.views import figures, problems
from gateway.views.problems import ProblemView

CASES_A_PAGE = 25


class _ListQuery(Struct):
    name: str | None = None


class _ProblemQuery(Struct):
    id: str
    page: Page = 1
    undo: bool = False


@dataclass(frozen=True)
class Problems:
    store: Store
    render: Renderer

    def listing(self, request: Request) -> Response:
        name = read(request.query_params, _ListQuery).name
        return self.render("problems.html", name=name, problems=problems.listed(self.store, name))

    def problem(self, request: Request) -> Response:
        query = read(request.query_params, _ProblemQuery)
        view = problems.problem_view(self.store, query.id)
        cases = problems.cases(self.store, query.id, query.page, CASES_A_PAGE)
        return self.render.with_notice(
            request, "problem.html", problem=view, chart=_chart(view), cases=cases, page=query.page
        )

    def dismiss(self, request: Request) -> Response:
        query = read(request.query_params, _ProblemQuery)
        said = dismiss(self.store, query.id, not query.undo, "console", user_name(request))
        return announce(link("/problem", id=query.id), said)


def _chart(problem: ProblemView) -> Chart | None:
    if len(problem.trend) < 2:
        return None
    points = [
        Point(
            period.start,
            period.share,
            f"{figures.counted(period.count, 'case')}, {figures.percent(period.share)} of replies, "
            f"from {figures.moment(period.start)}",
        )
        for period in problem.trend
    ]
    return Chart(
        f"Its share of replies over time, lately {figures.percent(points[-1].y)}.",
        time_axis(points[0].x, points[-1].x),
        number_axis(0, max(point.y for point in points), "{:.0%}".format, least=0.01),
        [Series("Share of replies", "accent", "line", points)],
    )
